"""docs/limits.md has the program's figures, and each of its rows has a test that goes past it."""

import re
import tomllib

from harness import ROOT

TABLE = tomllib.loads((ROOT / "tests/limits.toml").read_text())
TIES = TABLE["rows"]
PAGE = (ROOT / "docs/limits.md").read_text().partition("## Without a limit")[0]
ROWS = [row for row in re.findall(r"^\| (.*?) \| (.*?) \| .* \|$", PAGE, re.M) if row[0] != "What"]
UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
DEFINITIONS = [
    r"^#define ([A-Z][A-Z0-9_]*) +(.+?)(?: +/\*.*)?$",
    r"^(?:const )?([A-Z][A-Z0-9_]*) = ([0-9][^;#\n]*)",
    r"\[(LEDGER_[A-Z]+)\] = (\d+)",
]
NAME = r"\b(?:[a-z_]+\.)?[A-Z][A-Z0-9_]*"


def read(*patterns):
    paths = (path for pattern in patterns for path in ROOT.glob(pattern))
    return [(path, path.read_text()) for path in paths if "node_modules" not in path.parts]


CONSTANTS = [
    (f"{path.stem}.{name}", value)
    for path, text in read("src/**/*.[ch]", "src/**/*.py", "src/**/*.mjs", "kernels/**/*.[pj][ys]")
    for definition in DEFINITIONS
    for name, value in re.findall(definition, text, re.M)
]


def constants_named(name):
    return [(full, value) for full, value in CONSTANTS if name in (full, full.partition(".")[2])]


def evaluate(expression):
    """The value of arithmetic on constants. All that a name can mean must agree."""
    plain = re.sub(r"\((size_t|int64_t)\)|INT64_C|(?<=\d)U\b", "", expression)
    arithmetic = re.sub(NAME, lambda name: str(value_of(name[0])), plain).replace("/", "//")
    assert re.fullmatch(r"[\d_ ()<*/+=-]+", arithmetic), expression
    values = {eval(side) for side in arithmetic.split("=")}
    assert len(values) == 1, f"{expression} is {arithmetic}"
    return values.pop()


def value_of(name):
    found = constants_named(name)
    assert found, f"the source has no {name}"
    return evaluate(" = ".join(value for _, value in found))


def defaults():
    table = (ROOT / "src/base/settings_table.c").read_text()
    found = re.findall(r'"(SANDBOX_\w+)",\s*SETTING_\w+,\s*AT\(\w+\),\s*"(\d+)([KMG]?)"', table)
    return {name: int(number) * UNITS[unit] for name, number, unit in found}


def figures_in(cell):
    found = re.findall(r"\b(\d+(?:,\d{3})*)(?: ([KMG])iB)?", re.sub("`.*?`", "", cell))
    return [int(number.replace(",", "")) * UNITS[unit] for number, unit in found]


def names_of_tests(*patterns):
    found = r"^(?:def test_|static void (?=\w+\(void \*\*state\)))(\w+)"
    return {name for _, text in read(*patterns) for name in re.findall(found, text, re.M)}


def test_the_page_and_the_table_have_the_same_rows():
    assert [what for what, _ in ROWS] == list(TIES)


def test_each_figure_is_the_programs():
    settings = defaults()
    for what, limit in ROWS:
        named = [settings[name] for name in re.findall(r"SANDBOX_\w+", limit)]
        in_words = 0  # such as "None", or a share of the host's memory
        expected = [default for default in named if default != in_words]
        expected += map(evaluate, TIES[what].get("figures", []))
        assert figures_in(limit) == expected, what


def test_each_row_has_tests_that_exist():
    existing = names_of_tests("tests/*/test_*.py", "tests/unit/test_*.c")
    for what, ties in TIES.items():
        assert ties["tests"] and set(ties["tests"]) - existing == set(), what


def test_each_test_of_a_limit_has_a_row():
    named = {name for ties in TIES.values() for name in ties["tests"]}
    written = names_of_tests("tests/*/test_limits_*.py", "tests/unit/test_limits*.c")
    assert written and written - named == set()


def test_each_setting_that_is_a_size_or_a_count_has_a_row_or_is_known_to_limit_nothing():
    listed = {name for _, limit in ROWS for name in re.findall(r"SANDBOX_\w+", limit)}
    assert set(defaults()) - listed == set(TABLE["other"]["settings"].split())


def test_each_constant_that_is_named_like_a_limit_has_a_row_or_is_known_to_be_internal():
    figures = " ".join(figure for ties in TIES.values() for figure in ties.get("figures", []))
    listed = {full for name in re.findall(NAME, figures) for full, _ in constants_named(name)}
    like_limits = {full for full, _ in CONSTANTS if re.search(r"[._](MAX|LIMIT)(_|$)", full)}
    waits = {full for full in like_limits if full.endswith("_MS")}
    internal = {name for names in TABLE["other"]["constants"].values() for name in names.split()}
    assert like_limits - waits - listed - internal == set(), "give it a row, or see limits.toml"
