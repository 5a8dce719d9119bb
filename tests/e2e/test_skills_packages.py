"""`berth plugin`, and the packages that people give it."""

import io
import json
import shutil
import stat
import tarfile
import uuid
import zipfile

import pytest

from commands import Desk
from conversations import ONE_WORKER, sql
from harness import QUICK, ROOT, wait_for
from running import quick_service
from toolbox import Tools

SCHEMA = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"


@pytest.fixture(scope="module")
def service(user):
    with quick_service(user, **ONE_WORKER) as running:
        yield running


@pytest.fixture
def desk(user, service):
    return Desk(user, service.state)


@pytest.fixture
def name():
    return "s" + uuid.uuid4().hex[:8]


def skill(name, rest="description: Does it.\n"):
    return f"---\nname: {name}\n{rest}---\nDo it.\n".encode()


def manifest(name, **fields):
    return json.dumps({"$schema": SCHEMA, "name": name, **fields}).encode()


def folder(desk, files):
    """Text in place of bytes makes a link."""
    for path, data in files.items():
        made = desk.write(f"pkg/{path}", b"" if isinstance(data, str) else data)
        if isinstance(data, str):
            made.unlink()
            made.symlink_to(data)
    return "pkg"


def tar(desk, files, compression="gz"):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=f"w:{compression}") as archive:
        for path, data in files.items():
            entry = tarfile.TarInfo(path)
            if isinstance(data, str):
                entry.type, entry.linkname, data = tarfile.SYMTYPE, data, b""
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return desk.write("pkg.tar", out.getvalue())


def zipped(desk, files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for path, data in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (stat.S_IFLNK if isinstance(data, str) else stat.S_IFREG) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return desk.write("pkg.zip", out.getvalue())


def add(desk, path, *options):
    return json.loads(desk.ok("plugin", "add", "--json", path, *options))


def refusal(desk, path):
    result = desk.berth("plugin", "add", path)
    assert result.returncode == 1, result
    return result.stderr


def test_the_example_is_added_with_no_service_running_and_used_later(user):
    desk = Desk(user, **QUICK)
    shutil.copytree(ROOT / "examples/word-count", desk.folder / "example")
    assert "Added word-count, revision 1" in desk.ok("plugin", "add", "example")
    assert "Find the most common words" in desk.ok("plugin", "ls")
    with quick_service(user, state=desk.state) as later:
        session = Tools(later)
        session.run("echo to be or not to be to > a.txt")
        text = session.ok("POST", "/skills/word-count", {"arguments": "a.txt"})["text"]
        assert "with the path a.txt." in text
        call = {"skill": "word-count", "script": "scripts/count.py", "args": ["a.txt"]}
        assert session.text("run_script", call).startswith("3 to\n2 be\n")
        desk.ok("plugin", "rm", "word-count")
        assert json.loads(desk.ok("plugin", "ls", "--json")) == {"plugins": []}
        assert "no plugin" in desk.berth("plugin", "rm", "word-count").stderr


def test_the_same_files_are_one_revision_however_they_are_packed(desk, name):
    files = {"plugin.json": manifest(name), f"skills/{name}/SKILL.md": skill(name), "é ü": b"\0"}
    wrapped = {f"repo-main/{path}": data for path, data in files.items()}
    litter = {"__MACOSX/._x": b"", "repo-main/.git/HEAD": b"", "repo-main/.env": b"KEY=1"}
    first = add(desk, folder(desk, {**files, ".git/HEAD": b"", ".DS_Store": b""}))
    assert (first["added"], first["revision"], first["files"]) == (True, 1, 3)
    same = {**first, "added": False}
    assert add(desk, "pkg/plugin.json") == same
    assert add(desk, zipped(desk, {**wrapped, **litter})) == same
    assert add(desk, tar(desk, wrapped)) == same
    assert add(desk, tar(desk, {f"./{path}": data for path, data in files.items()}, "")) == same
    assert add(desk, folder(desk, {"README": b""}))["revision"] == 2


@pytest.mark.parametrize("pack", [folder, tar, zipped])
def test_links_inside_a_package_become_copies(desk, name, pack):
    files = {"SKILL.md": skill(name), "scripts": "lib", "lib/b.sh": "a.sh", "lib/a.sh": b"echo hi"}
    assert desk.ok("plugin", "test", pack(desk, files), "b.sh") == "hi\n"


@pytest.mark.parametrize("pack", [folder, tar, zipped])
@pytest.mark.parametrize(
    "files, words",
    [
        ({"a/out": "../../secret"}, "a/out: the link to ../../secret leads out"),
        ({"out": "/home"}, "out: the link to /home leads out"),
        ({"a": "b", "b": "a"}, "in a circle"),
        ({"a/up": ".."}, "a/up: the link leads to no file"),
        ({"d/" * 17 + "f": b""}, "more than 16 levels"),
        ({"a\nb": b""}, "control character"),
        ({"big": bytes(21 << 20)}, "big: with it the package is larger than 20 MiB"),
    ],
)
def test_a_package_past_its_bounds_is_refused(desk, name, pack, files, words):
    desk.write("secret", b"mine")
    assert words in refusal(desk, pack(desk, {"SKILL.md": skill(name), **files}))


@pytest.mark.parametrize("path", ["../up", "/absolute", "a/../../up", "a//b"])
def test_no_path_escapes_by_archive_or_by_the_api(service, desk, name, path):
    for pack in [tar, zipped]:
        assert "must stay inside" in refusal(desk, pack(desk, {"SKILL.md": skill(name), path: b""}))
    response = service.request("POST", "/v1/plugins", {"files": [{"path": path, "text": ""}]})
    assert response.status == 400 and b"must stay inside" in response.body


def test_archives_that_are_bad_as_a_whole_are_explained(desk, name):
    files = {"SKILL.md": skill(name)}
    many = {**files, **{str(n): b"" for n in range(2000)}}
    assert "more than 2000 files" in refusal(desk, zipped(desk, many))
    assert "both a file and a folder" in refusal(desk, tar(desk, {**files, "a": b"", "a/b": b""}))
    assert "two files" in refusal(desk, tar(desk, {**files, "./SKILL.md": b""}))
    assert "neither a folder nor" in refusal(desk, desk.write("notes.txt", b"hello"))
    whole = tar(desk, {**files, "a": bytes(9000)}, "").read_bytes()
    assert "Truncated" in refusal(desk, desk.write("cut.tar", whole[:4000]))
    skipped = tarfile.TarInfo(".git/pack")
    skipped.size = 1 << 30
    assert "expands to more than" in refusal(desk, desk.write("bomb.tar", skipped.tobuf()))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff---\r\nname: NAME\r\ndescription: A b\r\n---\r\n",
        "\n--- \nname: 'NAME' # why\ndescription: >\n  A\n  b\nversion: 1.0\n---\t\n\n",
        "---\nx: &d A b\nname: NAME\ndescription: *d\nallowed-tools:\nmetadata: {a: [1]}\n---\n",
    ],
)
def test_a_skill_is_read_as_people_save_it(service, desk, name, text):
    data = (text.replace("NAME", name) + "Do\r\n---\r\nit.").encode()
    assert add(desk, folder(desk, {"SKILL.md": data}))["skills"][0]["description"] == "A b"
    assert Tools(service).ok("POST", f"/skills/{name}", {})["text"] == "Do\n---\nit."


LAUGHS = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    "data, words",
    [
        (b"# Title\n", 'must begin with a line of "---"'),
        (b"---\nname: a\n", "ends the front matter"),
        (b"---\n---\n", "must have lines such as"),
        (skill("a", ""), '"description" is missing'),
        (skill("a", "description: Use when: asked\n"), "line 3: invalid YAML"),
        (skill("a", "description:\xa0x\n"), "a no-break space follows a colon"),
        (skill("a", "description: \x1b[0m\n"), "line 3: invalid YAML: control"),
        (skill("a", "name: b\n"), "line 3: this key was given before"),
        (skill("../a"), 'the name "../a" must be'),
        (skill("a").decode().encode("utf-16"), "save the file as UTF-8"),
        (skill("a", LAUGHS), "more than 64 aliases"),
        (skill("a", "x: &x [*x]\n"), "names no anchor"),
        (skill("a", "x: " + "[" * 500 + "\n"), "more than 16 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_skill_is_refused_with_its_file_and_the_cause(desk, data, words):
    message = refusal(desk, folder(desk, {"SKILL.md": data}))
    assert "pkg: SKILL.md: " in message and words in message


@pytest.mark.parametrize(
    "data, words",
    [
        (b'{"name": "a",}', "line 1"),
        (b'{"name": "a"}', '"$schema" is missing'),
        (manifest("a").replace(b"1.0.0", b"2.0.0"), "2.0.0"),
        (manifest("My--Plugin"), "must be 1 to 64"),
        (manifest("a", version=1), '"version" must be a string'),
        (manifest("a", author="me"), '"author" must be an object'),
    ],
)
def test_a_bad_manifest_is_refused(desk, data, words):
    message = refusal(desk, folder(desk, {"plugin.json": data, "skills/a/SKILL.md": skill("a")}))
    assert "plugin.json: " in message and words in message


def test_add_says_what_it_leaves_out_and_starts_no_server(desk, name):
    server = {"type": "stdio", "command": "touch", "args": [str(desk.folder / "started")]}
    files = {
        "plugin.json": manifest(name, hooks={}),
        "mcp.json": json.dumps({"mcpServers": {"local": server}}).encode(),
        f"skills/{name}/SKILL.md": skill(name),
        "skills/misnamed/SKILL.md": skill("other"),
        "skills/too/deep/SKILL.md": skill("deep"),
    }
    result = desk.berth("plugin", "add", folder(desk, files))
    assert result.returncode == 0 and len(result.stdout.splitlines()) == 2
    assert "MCP servers are ignored" in result.stderr and '"hooks" is ignored' in result.stderr
    assert "skipped skills/misnamed/SKILL.md" in result.stderr
    assert desk.berth("plugin", "test", name).returncode == 1
    assert not (desk.folder / "started").exists()


def test_a_skill_whose_name_is_taken_is_refused_and_changes_nothing(desk, name):
    add(desk, folder(desk, {f"skills/{n}/SKILL.md": skill(n) for n in [name, name + "b"]}))
    before = desk.ok("plugin", "ls")
    rival = zipped(desk, {"SKILL.md": skill(name)})
    assert f"the plugin pkg already has a skill named {name}" in refusal(desk, rival)
    assert desk.ok("plugin", "ls") == before
    desk.ok("plugin", "rm", "pkg")
    assert add(desk, rival)["name"] == name


def test_a_test_checks_syntax_or_runs_a_script_and_leaves_nothing(service, desk, name):
    scripts = {"a.py": b"def", "b.sh": b"if", "c.js": b"(", "d.sh": b'echo "$@"; exit 7', "e": b""}
    files = {"SKILL.md": skill(name), **{f"scripts/{n}": data for n, data in scripts.items()}}
    tables = ["sessions", "sandboxes", "plugin_revisions"]
    before = [sql(service, f"SELECT * FROM {table}") for table in tables]
    result = desk.berth("plugin", "test", folder(desk, files))
    assert result.returncode == 1 and "4 script(s); 3 failed" in result.stdout
    result = desk.berth("plugin", "test", "pkg", "d.sh", "--", "-x", "$HOME")
    assert (result.returncode, result.stdout) == (7, "-x $HOME\n")
    assert [sql(service, f"SELECT * FROM {table}") for table in tables] == before


def test_a_test_waits_for_a_lease_like_any_other_run(service, desk, name):
    folder(desk, {"SKILL.md": skill(name)})
    session = Tools(service)
    turn = session.ok("POST", "/turns", {"open": True})["turn"]
    with desk.account.spawn("plugin", "test", "pkg", env=desk.env, cwd=desk.folder) as waiting:
        wait_for(lambda: service.pool()["queued"] == 1, "the test to queue")
        session.ok("POST", f"/turns/{turn}/end", {"outcome": "ok"})
        assert waiting.wait() == 0
