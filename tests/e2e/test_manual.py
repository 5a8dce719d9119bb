"""The manual and the API's description say what the program does."""

import re
import shlex

import pytest

from harness import QUICK, ROOT

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_settings_page_is_the_table_in_the_program(user):
    tables = user.berth("settings", "--markdown").stdout
    assert "SANDBOX_LISTEN" in tables
    assert (ROOT / "docs/settings.md").read_text().endswith(tables), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_names_only_settings_and_places_that_exist(page):
    text = page.read_text()
    known = set(re.findall(r"SANDBOX_\w+", (ROOT / "src/base/settings_table.c").read_text()))
    assert set(re.findall(r"\bSANDBOX_[A-Z_]+[A-Z]", text)) <= known
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = (page.parent / file if file else page).read_text(errors="replace")
        headings = re.findall(r"^#+ (.*)", target, re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]


def test_the_readme_lists_every_page():
    listed = re.findall(
        r"^\| \[[^]]*\]\(docs/(.*?)\)", PAGES[0].read_text().split("## Manual")[1], re.M
    )
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_the_readmes_first_commands_print_what_it_shows(user):
    lines = re.search(r"```console\n(.*?)```", PAGES[0].read_text(), re.S)[1].splitlines()
    commands = [shlex.split(line, comments=True)[2:] for line in lines if line.startswith("$ ")]
    env = {**QUICK, "SANDBOX_STATE_DIR": user.folder()}
    printed = "".join(user.berth(*command, env=env).stdout for command in commands)
    assert printed and printed.splitlines() == lines[len(commands) :]


def test_the_description_has_exactly_the_routes_of_the_table(quick):
    paths = quick.request("GET", "/openapi.json", key=None).json["paths"]
    described = {
        (m.upper(), path) for path, item in paths.items() for m in item if m != "parameters"
    }
    table = (ROOT / "src/server/api/routes.c").read_text()
    routed = {
        (method, ("/v1/sessions/{name}" if session else "") + path.replace("*", ""))
        for method, session, path in re.findall(r'\{"([A-Z]+)", (SESSION)? ?"?([^",]*)"?,', table)
    }
    assert described == routed


def test_replies_have_only_the_fields_that_are_described(quick):
    schemas = quick.request("GET", "/openapi.json", key=None).json["components"]["schemas"]
    reply = quick.run("touch a; exit 3", "bash", session="described", get=["a"])
    assert (
        set(schemas["RunReply"]["required"]) <= set(reply) <= set(schemas["RunReply"]["properties"])
    )
    for name, path in [
        ("Session", "/v1/sessions/described"),
        ("Listing", "/v1/sessions/described/files/"),
        ("Pool", "/v1/pool"),
        ("Policy", "/v1/pool/policy"),
    ]:
        assert set(quick.request("GET", path).json) == set(schemas[name]["properties"])
