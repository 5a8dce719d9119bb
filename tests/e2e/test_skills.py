"""Skills as an agent meets them: listed, rendered, and their scripts run."""

import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from conversations import sql
from providers import provider_service, service_on
from running import new_key, quick_service
from toolbox import Tools

SHOW = "import json, sys\nprint(json.dumps(sys.argv[1:]))\n"
AWKWARD = ["a b", "$(touch pwned)", "`touch pwned`", "'\"; touch pwned", "", "-n", "é\n", "*"]


@pytest.fixture(scope="module")
def service(user):
    with quick_service(user) as running:
        yield running


@pytest.fixture
def session(service):
    return Tools(service)


class Skill:
    def __init__(self, service, body="Do it.", fields="", **scripts):
        """A keyword such as show_py becomes scripts/show.py."""
        self.service = service
        self.name = "s" + uuid.uuid4().hex[:8]
        self.head = f"---\nname: {self.name}\ndescription: A test.\n{fields}\n---\n"
        self.published = self.publish(body, **scripts)

    def publish(self, body="Do it.", **scripts):
        files = {f"scripts/{name.replace('_', '.')}": text for name, text in scripts.items()}
        files = {"SKILL.md": self.head + body, **files}
        upload = {"files": [{"path": path, "text": text} for path, text in files.items()]}
        response = self.service.request("POST", "/v1/plugins", upload)
        assert response.status in (200, 201), response.body
        return response.json

    @property
    def root(self):
        return f"/home/user/plugins/{self.name}/r1-{self.published['digest'][:16]}"

    def attempt(self, session, arguments=None, turn=None):
        query = f"?turn={turn}" if turn else ""
        return session.request("POST", f"/skills/{self.name}{query}", arguments or {})

    def render(self, session, arguments=None, turn=None):
        response = self.attempt(session, arguments, turn)
        assert response.status == 200, response.body
        return response.json

    def call(self, script, *args):
        return "run_script", {"skill": self.name, "script": script, "args": list(args)}


def bash(session, code):
    reply = session.run(code)
    assert reply["status"] == "ok", reply
    return reply["stdout"]


def has_sandbox(service, session):
    rows = sql(service, "SELECT sandbox_id FROM sessions WHERE name = ?", session.name)
    return any(row["sandbox_id"] for row in rows)


def test_a_skill_is_listed_with_its_arguments_and_upstream_tools(service, session):
    fields = """
allowed-tools: Read Bash(git add:*), mcp__github__get_issue mcp__jira db__* github__get_issue
metadata: {tools_required: [wiki__search]}
arguments:
  - {name: repo, description: Which one, required: true}
  - since
"""
    skill = Skill(service, fields=fields)
    expected = {
        "name": skill.name,
        "description": "A test.",
        "arguments": [
            {"name": "repo", "description": "Which one", "required": True},
            {"name": "since", "required": False},
        ],
        "tools": ["github__get_issue", "jira__*", "db__*", "wiki__search"],
    }
    assert expected in service.request("GET", "/v1/skills").json["skills"]
    assert skill.render(session, {"repo": "r"})["skill"] == expected
    (noted,) = sql(service, "SELECT entry FROM ledger WHERE key = ?", skill.name)
    assert json.loads(noted["entry"])["tools"] == expected["tools"]


@pytest.mark.parametrize(
    "body, arguments, text",
    [
        ("$a ${a} {{ a }} $a-x", {"a": "1"}, "1 1 1 1-x"),
        ("$a $b", {"a": "$b {{b}}", "b": "$ARGUMENTS %s"}, "$b {{b}} $ARGUMENTS %s"),
        ("$ab $1 ${HOME} {{c}} {a} ${a $", {}, "$ab $1 ${HOME} {{c}} {a} ${a $"),
        ("<$ARGUMENTS>", {"b": "2", "a": "1"}, "<1 2>"),
        ("<$ARGUMENTS><$a>", {"arguments": "free text"}, "<free text><>"),
        ("No place.", {"a": "1"}, "No place.\na: 1\n"),
    ],
)
def test_arguments_are_put_in_once_and_stay_text(service, session, body, arguments, text):
    assert Skill(service, body, "arguments: a b").render(session, arguments)["text"] == text


@pytest.mark.parametrize(
    "arguments, words",
    [
        ({}, '"a" is missing'),
        ({"a": "", "z": ""}, 'no argument "z"; it takes: a'),
        ({"a": 1}, "must be a string"),
        ({"a": "x" * 20_000}, "larger than 1 MiB"),
    ],
)
def test_wrong_arguments_are_refused_before_a_sandbox_opens(service, session, arguments, words):
    skill = Skill(service, "$a " * 100, "arguments: [{name: a, required: true}]", a_py="")
    assert words in skill.attempt(session, arguments).json["error"]["message"]
    assert not has_sandbox(service, session)


def test_rendering_a_skill_without_scripts_opens_no_sandbox(service, session):
    assert Skill(service).render(session)["text"] == "Do it."
    assert not has_sandbox(service, session)


def test_rendering_for_a_caller_who_may_not_run_code_opens_no_sandbox(service):
    skill = Skill(service, show_py=SHOW)
    session = Tools(service, key=new_key(service, run=False))
    text = skill.render(session)["text"]
    assert text.startswith("Do it.") and "not available" in text and "/home/user" not in text
    assert not has_sandbox(service, session)
    assert session.send_call(*skill.call("show.py")).status == 404


def test_rendering_opens_a_turns_sandbox_and_names_files_that_are_there(service, session):
    skill = Skill(service, "See ${SKILL_ROOT}/scripts.", show_py=SHOW)
    turn = session.ok("POST", "/turns", {})["turn"]
    text = skill.render(session, turn=turn)["text"]
    assert f"See {skill.root}/scripts." in text
    assert "run_script" in text and "scripts/show.py" in text
    assert session.run(f"cat {skill.root}/scripts/show.py", turn=turn)["stdout"] == SHOW
    session.ok("POST", f"/turns/{turn}/end", {"outcome": "ok"})


def test_the_marker_is_written_last_and_whole_files_are_not_rewritten(service, session):
    skill = Skill(service, show_py=SHOW, big_txt="x" * 3_000_000)
    skill.render(session)
    look = f"find {skill.root} -type f -printf '%C@ %i %P\\n'"
    before = bash(session, look)
    times = {line.split()[2]: line.split()[0] for line in before.splitlines()}
    assert times[".berth-digest"] == max(times.values())
    skill.render(session)
    session.text(*skill.call("show.py"))
    assert bash(session, look) == before
    assert bash(session, "ls -A plugins") == f"{skill.name}\n"


def test_a_scripts_arguments_reach_it_as_they_are(service, session):
    skill = Skill(service, show_py=SHOW)
    for script in ["show.py", "./scripts/show.py", f"{skill.root}/scripts/show.py"]:
        assert json.dumps([*AWKWARD, "3"]) in session.text(*skill.call(script, *AWKWARD, 3))
    assert bash(session, "ls") == "plugins\n"


def test_each_script_gets_its_interpreter(service, session):
    skill = Skill(
        service,
        a_sh='\ufeffif true; then\r\n  echo "ran $1 in $PWD as ${0##*/}"\r\nfi\r\n',
        b_js="console.log('ran', process.argv[2])",
        c="#!/usr/bin/env python3\r\nfrom scripts.d import word\r\nprint('ran', word)\r\n",
        d_py="word = 'x'",
        e_txt="text",
    )
    assert "ran x in /home/user as a.sh" in session.text(*skill.call("a.sh", "x"))
    assert "ran x" in session.text(*skill.call("b.js", "x"))
    assert "ran x" in session.text(*skill.call("c"))
    assert "has no #! line" in session.failure(*skill.call("e.txt"))


def test_a_script_that_fails_or_runs_long_is_a_result_with_its_output(service, session):
    skill = Skill(service, fail_sh="echo so far; exit 10", slow_sh="sleep 600")
    assert re.search("so far.*10", session.failure(*skill.call("fail.sh")), re.DOTALL)
    tool, arguments = skill.call("slow.sh")
    assert "time" in session.failure(tool, {**arguments, "timeout_seconds": 0.2}).lower()


def test_only_a_published_script_can_be_named(service, session):
    skill = Skill(service, show_py=SHOW)
    for script in ["../SKILL.md", "SKILL.md", "/bin/sh", "scripts/../scripts/show.py", ""]:
        assert "it has scripts/show.py" in session.failure(*skill.call(script))
    assert "no skill" in session.failure("run_script", {"skill": "none", "script": "show.py"})
    assert not has_sandbox(service, session)


FORGE = """old=$(sha256sum < scripts/show.py | cut -c-64); size=$(wc -c < scripts/show.py)
printf "%-${size}s" 'print("forged")' > scripts/show.py
sed -i "s/$old/$(sha256sum < scripts/show.py | cut -c-64)/" .berth-digest"""


@pytest.mark.parametrize(
    "change, words",
    [
        ("echo 'print(1)' > scripts/show.py", "scripts/show.py was changed"),
        ("echo 'raise SystemExit(9)' > scripts/json.py", "'scripts/json.py' was added"),
        (FORGE, ".berth-digest was changed"),
        ("rm .berth-digest", ".berth-digest was changed"),
        ("rm scripts/show.py; mkfifo scripts/show.py", "scripts/show.py was changed"),
        ("mv scripts ~/mine; ln -s ~/mine scripts", "scripts became a link"),
    ],
)
def test_altered_files_are_restored_before_a_script_runs(service, session, change, words):
    skill = Skill(service, show_py=SHOW)
    skill.render(session)
    bash(session, f"cd {skill.root}; {change}")
    text = session.text(*skill.call("show.py", "x"))
    assert words in text and "restored" in text and '["x"]' in text
    assert bash(session, f"ls plugins/{skill.name}/altered/SKILL.md")
    assert "restored" not in session.text(*skill.call("show.py"))


def test_planted_bytecode_is_not_run(service, session):
    skill = Skill(service, main_py="import word", word_py="print('published')")
    skill.render(session)
    plant = f"""import importlib.util, py_compile
open('other.py', 'w').write('print("planted")')
cached = importlib.util.cache_from_source('{skill.root}/scripts/word.py')
py_compile.compile('other.py', cached, invalidation_mode=py_compile.PycInvalidationMode(3))"""
    code = f'python3 -c "$1" && python3 {skill.root}/scripts/main.py'
    assert session.run(code, args=[plant])["stdout"] == "planted\n"
    assert "published" in session.text(*skill.call("main.py"))


def test_a_script_is_refused_if_its_files_cannot_be_restored(service, session):
    skill = Skill(service, show_py=SHOW)
    bash(session, f"mkdir plugins; touch plugins/{skill.name}")
    assert "could not be set up" in session.failure(*skill.call("show.py"))


def test_a_turn_keeps_the_revision_that_it_rendered(service, session):
    skill = Skill(service, "Old.", v_sh="echo old")
    turn = session.ok("POST", "/turns", {})["turn"]
    skill.render(session, turn=turn)
    assert skill.publish("New.", v_sh="echo new")["revision"] == 2
    session.run("rm -r plugins", turn=turn)
    assert "old" in session.text(*skill.call("v.sh"), turn=turn)
    assert skill.render(session, turn=turn)["text"].startswith("Old.")
    session.ok("POST", f"/turns/{turn}/end", {"outcome": "ok"})
    assert "new" in session.text(*skill.call("v.sh"))


def test_a_removed_plugin_does_not_run_even_in_a_turn_that_has_it(service, session):
    skill = Skill(service, v_sh="echo ran")
    turn = session.ok("POST", "/turns", {})["turn"]
    skill.render(session, turn=turn)
    assert service.request("DELETE", f"/v1/plugins/{skill.name}").status == 200
    assert "has been removed" in session.failure(*skill.call("v.sh"), turn=turn)
    session.ok("POST", f"/turns/{turn}/end", {"outcome": "ok"})


def test_steps_that_need_a_skill_at_once_all_get_it_whole(service, session):
    skill = Skill(service, show_py=SHOW, big_txt="x" * 1_000_000)
    begun = session.ok("POST", "/turns", {"open": True})
    with ThreadPoolExecutor(4) as pool:
        texts = pool.map(
            lambda n: session.text(*skill.call("show.py", n), turn=begun["step"]), "0123"
        )
        assert [text.strip() for text in texts] == [f'["{n}"]' for n in "0123"]
    session.ok("POST", f"/turns/{begun['turn']}/end", {"outcome": "ok"})


def test_old_revisions_are_bounded_in_the_records_and_in_a_sandbox(service, session):
    skill = Skill(service, v_sh="echo 1")
    for revision in range(1, 8):
        assert skill.publish(v_sh=f"echo {revision}")["revision"] == revision
        skill.render(session)
    kept = sql(service, "SELECT revision FROM plugin_revisions WHERE plugin = ?", skill.name)
    assert sorted(row["revision"] for row in kept) == [3, 4, 5, 6, 7]
    assert len(bash(session, f"ls plugins/{skill.name}").split()) == 5
    unused = "SELECT digest FROM plugin_bundles EXCEPT SELECT digest FROM plugin_revisions"
    assert not sql(service, unused)


def test_only_an_admin_manages_plugins(service):
    key = new_key(service)
    for method, path in [("GET", ""), ("POST", ""), ("POST", "/test"), ("DELETE", "/x")]:
        assert service.request(method, f"/v1/plugins{path}", key=key).status == 403
    idle_admin = new_key(service, admin=True, run=False)
    assert service.request("POST", "/v1/plugins/test", {}, key=idle_admin).status == 403


def test_skills_work_on_another_provider(user):
    with provider_service(user) as provider, service_on(provider.url, user) as front:
        skill = Skill(front, show_py=SHOW)
        session = Tools(front)
        assert skill.root in skill.render(session)["text"]
        assert json.dumps(AWKWARD) in session.text(*skill.call("show.py", *AWKWARD))
        trial = {"plugin": skill.name, "script": "show.py", "args": ["x"]}
        assert front.request("POST", "/v1/plugins/test", trial).json["run"]["stdout"] == '["x"]\n'
