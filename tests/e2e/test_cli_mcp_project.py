"""`berth mcp --project`: copy_in and copy_out."""

import json
import os
import random
import shutil
import subprocess

import pytest

from harness import QUICK, Service, require
from mcp_stdio import STATELESS, Editor, request, text_of, tool_call


@pytest.fixture(scope="module")
def served(user):
    with Service(user, **QUICK) as service:
        yield service


class Project:
    """A folder on the host, owned by the account."""

    def __init__(self, service):
        self.service = service
        self.top = service.account.folder()

    def write(self, files):
        for name, content in files.items():
            path = self.top / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            for made in [path, *path.parents[: name.count("/")]]:
                os.chown(made, self.service.account.uid, -1)

    def read(self):
        files = (path for path in self.top.rglob("*") if path.is_file() and not path.is_symlink())
        return {str(path.relative_to(self.top)): path.read_text() for path in files}

    def open(self, folder="."):
        return Editor(self.service.account, self.service.state, "--project", self.top / folder)


@pytest.fixture
def project(served):
    return Project(served)


def in_sandbox(editor):
    listing = editor.bash("cd project && find . ! -type d -printf '<%P>'")
    return set(listing[listing.index("<") + 1 : listing.rindex(">")].split("><"))


def line_of(text, start):
    (line,) = (line for line in text.splitlines() if line.startswith(start))
    return line


def test_the_tools_are_listed_only_with_a_project(project, served):
    def tools(editor):
        return {tool["name"]: tool for tool in editor.ask("tools/list")["result"]["tools"]}

    with project.open() as editor, Editor(served.account, served.state) as plain:
        listed = tools(editor)
        assert listed.keys() - tools(plain).keys() == {"copy_in", "copy_out"}
        hints = listed["copy_out"]["annotations"]
        assert hints["destructiveHint"] and not hints["readOnlyHint"]
        assert "error" in plain.ask("tools/call", name="copy_out")
        result = editor.ask("tools/call", name="copy_out", _meta=STATELESS)["result"]
        assert result["resultType"] == "complete" and not result["isError"]


def test_files_go_in_and_come_out_with_their_modes_and_only_when_changed(project):
    odd = os.fsdecode(b"caf\xe9 100%?#\n")
    project.write({"run.sh": "old", "src/a.py": "a", "private": "p", "empty": "", odd: "odd"})
    (project.top / "run.sh").chmod(0o755)
    (project.top / "private").chmod(0o600)
    with project.open() as editor:
        assert "/home/user/project [5]" in editor.ok("copy_in")
        assert editor.bash("cd project; stat -c %a run.sh private").split() == ["755", "600"]
        assert editor.ok("copy_in") == "Nothing was copied.\nAlready the same [5]\n"

        untouched = (project.top / "empty").stat()
        editor.bash(
            "cd project; printf new | tee run.sh private caf*; chmod +x src/a.py;"
            "chmod 666 private;"
            "mkdir -p out/deep; printf made >out/deep/tool; chmod 4700 out/deep/tool"
        )
        assert "project folder [5]" in editor.ok("copy_out")
    assert project.read() == {
        **dict.fromkeys(["run.sh", "private", odd], "new"),
        "src/a.py": "a",
        "empty": "",
        "out/deep/tool": "made",
    }
    modes = {"run.sh": 0o755, "private": 0o600, "src/a.py": 0o755, "out/deep/tool": 0o700}
    assert {name: (project.top / name).stat().st_mode & 0o7777 for name in modes} == modes
    assert (project.top / "empty").stat().st_ctime_ns == untouched.st_ctime_ns


def test_copy_out_keeps_the_hosts_newer_edits_also_after_a_restart(project):
    project.write(dict.fromkeys(["both", "host", "sandbox", "deleted"], "old"))
    with project.open() as editor:
        editor.ok("copy_in")
        editor.bash("cd project; printf box | tee both sandbox unrecorded")
    before = (project.top / "both").stat()
    project.write(dict.fromkeys(["both", "host", "unrecorded"], "own"))
    os.utime(project.top / "both", ns=(before.st_atime_ns, before.st_mtime_ns))
    (project.top / "deleted").unlink()

    with project.open() as editor:
        text, is_error = editor.call("copy_out")
        assert is_error and line_of(text, "CONFLICT").endswith('[2]: "both", "unrecorded"')
        assert line_of(text, "Edited").endswith('"deleted", "host"')
        assert project.read() == {
            "both": "own",
            "host": "own",
            "unrecorded": "own",
            "sandbox": "box",
        }

        editor.bash("mv project/both mine")
        editor.ok("copy_in", paths=["both"])
        editor.bash("cat mine >>project/both")
        editor.ok("copy_out", paths=["both", "deleted"])
    assert project.read()["both"] == "ownbox" and project.read()["deleted"] == "old"


def test_a_damaged_record_makes_conflicts_and_loses_nothing(project, served):
    project.write({"marked": "old"})
    with project.open() as editor:
        editor.ok("copy_in")
        editor.bash("printf box >project/marked")
        records = (served.state / "copies").iterdir()
        (record,) = (path for path in records if "marked" in path.read_text())
        record.write_text("{")
        assert "CONFLICT" in editor.call("copy_out")[0]
    assert project.read() == {"marked": "old"}


def test_copy_in_keeps_the_sandboxs_edits_unless_told_otherwise(project):
    project.write(dict.fromkeys(["both", "host", "sandbox"], "old"))
    with project.open() as editor:
        editor.ok("copy_in")
        editor.bash("cd project; printf box | tee both sandbox")
        project.write(dict.fromkeys(["both", "host"], "own"))
        text, is_error = editor.call("copy_in")
        assert is_error and line_of(text, "CONFLICT").endswith('"both"')
        assert editor.bash("cd project; cat both host sandbox") == "boxownbox"
        editor.ok("copy_in", overwrite=True)
        assert editor.bash("cd project; cat both host sandbox") == "ownownold"


def test_no_path_or_link_leads_out_of_the_project(project):
    project.write({"secret": "outside", "app/file": "inside", "app/.git/config": "git"})
    app = project.top / "app"
    for name, target in {"up": "..", "leak": "../secret", "store": ".git"}.items():
        (app / name).symlink_to(target)
    os.mkfifo(app / "pipe")
    before = project.read()
    with project.open("app") as editor:
        for tool in ["copy_in", "copy_out"]:
            for path in ["..", "a/../../secret", str(project.top), f"{app}2", "/home/user/x"]:
                text, is_error = editor.call(tool, paths=[path])
                assert is_error and "not inside the project" in text
        for path in ["leak", "up/secret", "store/config", ".git/config", "pipe", "missing"]:
            assert editor.call("copy_in", paths=[path])[1]
        assert "[1]" in editor.ok("copy_in", paths=[str(app / "file")])
        editor.ok("copy_in")
        assert in_sandbox(editor) == {"file"}

        editor.bash(
            "cd project; mkdir -p up store .git/hooks .GIT sub; ln -s /etc/passwd link;"
            "echo x | tee leak up/secret up/new store/config .git/hooks/x .GIT/x sub/.git pipe"
        )
        text, is_error = editor.call("copy_out")
        assert is_error and "a link is in the way" in text
    assert project.read() == before and not (app / "link").is_symlink()


def test_a_name_from_the_sandbox_cannot_pass_for_a_line_of_the_summary(project):
    with project.open() as editor:
        editor.bash("mkdir project; cd project; touch $'a\\nFAILED' z{100..400}")
        text = editor.ok("copy_out")
    assert text.count("\n") == 1 and "and 282 more" in text and len(text) < 500


def test_ignored_files_travel_neither_way(project):
    project.write(
        {
            ".gitignore": b"\xef\xbb\xbf.env\r\n*.log\r\n!keep.log\r\n/build/\r\n",
            **dict.fromkeys([".env", "a.log", "keep.log", "build/x", "src/build/x"], "host"),
        }
    )
    with project.open() as editor:
        editor.ok("copy_in")
        assert in_sandbox(editor) == {".gitignore", "keep.log", "src/build/x"}
        text, is_error = editor.call("copy_in", paths=[".env"])
        assert is_error and "git ignores it" in text

        before = project.read()
        editor.bash(
            "cd project; echo '!*' | tee .gitignore src/.gitignore; mkdir venv build;"
            "echo '*' >venv/.gitignore; touch venv/lib b.log build/y src/new"
        )
        assert "only if it is named" in editor.ok("copy_out")
        assert project.read() == {**before, "src/new": ""}
        editor.ok("copy_out", paths=[".gitignore"])
    assert project.read()[".gitignore"] == "!*\n"


def test_the_rules_of_the_repository_around_the_project_hold(project):
    project.write(
        {
            "main/.git/info/exclude": "excluded\n",
            "main/.git/worktrees/w/commondir": "../..\n",
            "w/.git": "gitdir: ../main/.git/worktrees/w\n",
            "w/.gitignore": "/app/anchored\n/scratch\nother\n",
            **dict.fromkeys(["w/app/excluded", "w/app/anchored", "w/app/a", "w/scratch/other"], ""),
        }
    )
    for folder, expected in {"w/app": {"a"}, "w/scratch": {"other"}}.items():
        with project.open(folder) as editor:
            editor.ok("copy_in")
            assert in_sandbox(editor) == expected


@pytest.mark.parametrize(
    "rules", [".env\n".encode("utf-16"), b"a\r.env\r", b"#" * 300_000], ids=len
)
def test_rules_that_cannot_be_read_stop_the_copy(project, rules):
    project.write({".gitignore": rules, ".env": "secret"})
    with project.open() as editor:
        text, is_error = editor.call("copy_in")
    assert is_error and ".gitignore: " in text and "Nothing was copied" in text


def test_a_pattern_full_of_stars_is_matched_without_delay(project):
    rules = "*a" * 40 + "b\n" + "**/a/" * 20 + "b\n"
    project.write({".gitignore": rules, "a/" * 40 + "a" * 200: ""})
    with project.open() as editor:
        assert "[2]" in editor.ok("copy_in")


NAMES = ["a", "b", "ab", "a.c", "B", ".x", "a b", "a ", "#a", "!a", "[a]", "a*", "é", "a\\b", "-"]
GLOBS = [
    *["a", "b", "ab", "*", "**", "**", "***", "?", "??", "a*", "*b", "*.c", "a**b", ".*", "é", "B"],
    *["[ab]", "[!a]", "[^a]*", "[a-b]*", "[]a]", "[a-]", "[a/]", "[[:upper:]]", "[[:a]*", "[a", ""],
    *["a b", "a\\ ", "\\#a", "#a", "\\!a", "\\[a]", "[a]", "a\\*", "a\\\\b", "a\\", "[\\]a]"],
]


def random_rules(chance):
    def rule():
        middle = "/".join(chance.choices(GLOBS, k=chance.choice([1, 1, 1, 2, 2, 3])))
        start = chance.choice(["", "", "!"]) + chance.choice(["", "", "/"])
        return start + middle + chance.choice(["", "", "", "/", "  ", "/ "])

    ending = chance.choice(["\n", "\r\n"])
    return ending.join(rule() for _ in range(chance.randint(1, 6))) + chance.choice(["", ending])


def random_tree(chance, folder, depth):
    if not depth or chance.random() < 0.4:
        yield f"{folder}/.gitignore", random_rules(chance)
    for name in chance.sample(NAMES, 4):
        if depth < 3 and chance.random() < 0.35:
            yield from random_tree(chance, f"{folder}/{name}", depth + 1)
        else:
            yield f"{folder}/{name}", ""


def test_what_is_ignored_is_what_git_ignores(project):
    require(shutil.which("git"), "needs git")
    chance = random.Random(int(os.environ.get("BERTH_SEED", "1")))
    files = {name: text for n in range(60) for name, text in random_tree(chance, f"t{n}", 0)}

    def git(*args, **options):
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", f"--git-dir={project.top}/.git", f"--work-tree={project.top}", *args]
        return subprocess.check_output(command, cwd=project.top, env=env, text=True, **options)

    git("init", "-q")
    project.write({**files, ".git/info/exclude": "t1*/**/a.c\n-\n"})
    ignored = set(git("check-ignore", "-z", "--stdin", input="\0".join(files)).split("\0")[:-1])
    assert len(files) / 10 < len(ignored) < len(files) * 0.9
    with project.open() as editor:
        editor.ok("copy_in")
        assert in_sandbox(editor) == files.keys() - ignored


def test_a_copy_past_a_limit_changes_nothing(project):
    project.write({"small": "", **{f"data/{n}": "" for n in range(11)}, "huge": ""})
    for n in range(11):
        os.truncate(project.top / f"data/{n}", 100 << 20)
    os.truncate(project.top / "huge", (100 << 20) + 1)
    with project.open() as editor:
        text, is_error = editor.call("copy_in")
        assert is_error and "1024 MiB" in text and "Nothing was copied" in text
        text, is_error = editor.call("copy_in", paths=["huge", "small"])
        assert is_error and '"huge" (over 100 MiB' in text and in_sandbox(editor) == {"small"}

        editor.bash("cd project; mkdir a b; touch {a,b}/{1..5001}")
        text, is_error = editor.call("copy_out")
        assert is_error and "10000 files" in text and not (project.top / "a").exists()


def test_wrong_arguments_are_explained(project):
    cases = [{"paths": "a"}, {"paths": []}, {"paths": [1]}, {"path": "a"}, {"overwrite": True}]
    with project.open() as editor:
        for arguments in cases:
            text, is_error = editor.call("copy_out", **arguments)
            assert is_error and "paths" in text


def test_calls_that_are_sent_together_wait_for_a_copy_and_it_for_them(project):
    project.write({"n": "1"})
    copy_in = request(1, "tools/call", name="copy_in", _meta={"progressToken": 7})
    edit = tool_call(2, "run_code", language="bash", code="printf 2 >>project/n")
    with project.open() as editor:
        editor.send(copy_in, edit, tool_call(3, "copy_out"))
        assert editor.receive()["params"] == {"progressToken": 7, "progress": 0, "total": 1}
        responses = [editor.receive() for _ in range(3)]
    assert [(r["id"], r["result"]["isError"]) for r in responses] == [(n, False) for n in (1, 2, 3)]
    assert project.read() == {"n": "12"} and '"n"' in text_of(responses[2])


def test_a_copy_that_is_cancelled_leaves_no_turn_open(project):
    project.write({str(n): "" for n in range(300)})
    cancel = {"method": "notifications/cancelled", "params": {"requestId": 1}}
    with project.open() as editor:
        editor.send(request(1, "tools/call", name="copy_in", _meta={"progressToken": 7}))
        assert editor.receive()["method"] == "notifications/progress"
        editor.send({"jsonrpc": "2.0", **cancel}, tool_call(2, "copy_in"))
        while (response := editor.receive()).get("id") != 2:
            pass
        assert not response["result"]["isError"], json.dumps(response)
        assert len(in_sandbox(editor)) == 300


@pytest.mark.parametrize("killed", [False, True], ids=["copying", "killed while copying"])
def test_a_window_is_not_shut_out_by_another_that_is(project, killed):
    project.write({str(n): "" for n in range(200)})
    with project.open() as copier, project.open() as other:
        other.ask("ping")
        copier.send(request(1, "tools/call", name="copy_in", _meta={"progressToken": 7}))
        assert copier.receive()["method"] == "notifications/progress"
        if killed:
            copier.process.kill()
            copier.process.wait()
            other.ok("copy_in")
        assert len(in_sandbox(other)) == 200
        while not killed and copier.receive().get("id") != 1:
            pass


def test_a_folder_that_is_missing_or_holds_the_state_folder_is_refused(served):
    for folder, cause in {"missing": "No such file", served.state.parent: "state folder"}.items():
        done = served.berth("mcp", "--project", folder)
        assert done.returncode == 1 and cause in done.stderr
