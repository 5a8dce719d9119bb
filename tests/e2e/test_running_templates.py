"""Sandboxes on templates: their roots, their changes, and the ways to choose one."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import BUILD, KEY, QUICK, Account, Service, require, wait_for
from jails import Family
from mcp_stdio import lines
from planting import (
    copy_file,
    copy_libraries,
    layer,
    make_default,
    plant,
    python_root,
    small_root,
    uproot,
)
from replicas import Cluster
from running import quick_service, refusal
from services import Valkey

GUEST = BUILD / "src/guest/guest"
IMAGE = {"over_host": False, "bash": "/tools/bash", "env": ["PATH=/tools"]}
NOTE = "usr/share/note"


@pytest.fixture(scope="module", params=["root", "user"])
def either(request):
    account = Account(request.param)
    with quick_service(account) as service:
        yield service
    account.remove()


@pytest.fixture(scope="module")
def owner():
    account = Account("root" if os.geteuid() == 0 else "user")
    yield account
    account.remove()


@pytest.fixture(scope="module")
def service(owner):
    with quick_service(owner) as service:
        yield service


def noted(service, name, text, **fields):
    plant(service, name, [layer(service, {NOTE: text})], **fields)


def note(service, **fields):
    return service.output(f"cat /{NOTE} 2>/dev/null || echo -n none", "bash", **fields)


def ask(service, code="true", language="bash", **fields):
    return service.request("POST", "/v1/run", {"language": language, "code": code, **fields})


def image(service, files=()):
    return layer(service, files, lambda top: small_root(top, GUEST))


def test_layers_lie_over_the_host_and_over_one_another(either):
    low = layer(either, {NOTE: "low", "srv/a": "a"})
    plant(either, "stack", [layer(either, {NOTE: "high", "opt/b": "b"}), low])
    code = f"cat /{NOTE} /srv/a /opt/b; test -x /usr/bin/env && id -un"
    assert either.output(code, "bash", template="stack") == "highabuser\n"
    assert note(either) == "none"


def test_an_image_is_the_whole_root_with_its_env_workdir_and_accounts(either):
    files = {
        "app/hidden": "",
        "home/user/here": "app\n",
        "etc/passwd": "root:x:0:0::/:\nweb:x:33:33::/:\n",
    }
    env = ["PATH=/tools", "COLOUR=grün", "HOME=/root", "LANG=C"]
    plant(either, "whole", [image(either, files)], **{**IMAGE, "env": env}, workdir="/app")
    code = (
        "cat here; echo $COLOUR $HOME $LANG $PATH; id -un; id -u web; ls /usr/bin 2>&- || echo no"
    )
    assert either.output(code, "bash", template="whole").splitlines() == [
        "app",
        "grün /home/user C /home/user/.local/bin:/tools",
        "user",
        "33",
        "no",
    ]
    assert either.output("cat here", "bash", template="whole", filename="a.sh") == "app\n"


def test_an_image_without_a_language_says_so_and_runs_the_others(either):
    plant(either, "bare", [image(either)], **IMAGE)
    either.output("echo 1 > f", "bash", template="bare", session="bare")
    for language, program in (("python", "python3"), ("javascript", "node")):
        response = ask(either, "1", language, session="bare")
        assert response.status == 400
        assert f"the template bare has no {program}" in response.json["error"]["message"]
    assert either.output("cat f", "bash", session="bare") == "1\n"


def test_links_in_an_image_decide_nothing_that_is_mounted(either):
    links = {
        name: Path("/templates") for name in ("proc", "dev", "home", "etc", "opt", "tmp", "var")
    }
    plant(either, "links", [image(either, links)], **IMAGE)
    code = """for path in /proc /dev /home /etc /opt /tmp /var; do test -L $path && echo $path; done
        test -e /templates && echo stage
        ls /opt; cat /proc/cmdline /proc/1/comm; echo x > /dev/null; id -un; echo $PWD
        grep -E '^(Seccomp|CapEff):' /proc/self/status"""
    assert either.output(code, "bash", template="links").split() == [
        *("berth", "berth-guest", "user", "/home/user"),
        *("CapEff:", "0000000000000000", "Seccomp:", "2"),
    ]


def test_a_workdir_covers_nothing_but_the_template_s_own_folders(either):
    root = image(either, {"app": Path("/proc/sys")})
    for workdir in ("/app", "/proc/sys", "/opt/berth", "/missing"):
        plant(either, "covering", [root], **IMAGE, workdir=workdir)
        code = "echo > ~/mine; ls /proc/sys/mine /opt/berth/mine 2>&- || echo none"
        assert either.output(code, "bash", template="covering") == "none\n"


def test_a_template_s_preload_list_counts_where_the_service_has_none(service):
    code = "import sys; print('wave' in sys.modules)"
    plant(service, "eager", [layer(service)], preload="wave")
    assert service.output(code, template="eager") == "True\n"


def test_a_template_s_file_that_was_deleted_is_neither_listed_nor_read(service):
    plant(service, "homely", [layer(service, {"home/user/gone": "x"})])
    service.output("rm gone; touch new", "bash", template="homely", session="homely")
    listing = service.request("GET", "/v1/sessions/homely/files/").json["entries"]
    assert [one["name"] for one in listing] == ["new"]
    assert service.request("GET", "/v1/sessions/homely/files/gone").status == 404


def test_a_layer_whose_usr_is_a_link_is_refused(service):
    name = layer(service)
    usr = service.state / "templates/layers" / name / "usr"
    usr.rmdir()
    usr.symlink_to("/templates")
    plant(service, "crooked", [name])
    assert "the folder usr" in refusal(ask(service, template="crooked"), 503, "unavailable")
    noted(service, "crooked", "mended")
    assert note(service, template="crooked") == "mended"


def test_what_a_sandbox_writes_stays_out_of_its_template(either):
    plant(either, "kept", [layer(either, {NOTE: "first"})])
    sudo = "sudo" if either.account.kind == "root" else ""
    require(not sudo or shutil.which("sudo"), "needs sudo")
    either.output(f"echo -n mine | {sudo} tee /{NOTE}", "bash", template="kept", session="w")
    either.request("POST", "/v1/sessions/w/suspend", {"keep_memory": False})
    assert note(either, session="w") == "mine"
    assert note(either, template="kept") == "first"


def test_a_set_uid_file_gives_no_more_than_sudo_does(either):
    def fill(top):
        small_root(top, GUEST)
        (top / "tools/grep").chmod(0o4755)

    plant(either, "setuid", [layer(either, fill=fill)], **IMAGE)
    code = "grep CapEff /proc/self/status; grep -c . /proc/1/environ 2>&- || echo closed"
    caps = "00000000800404fb" if either.account.kind == "root" else "0" * 16
    assert either.output(code, "bash", template="setuid").split() == ["CapEff:", caps, "closed"]


def test_a_call_right_after_a_change_never_gets_the_old_template(service):
    for round_ in range(6):
        noted(service, "moving", str(round_))
        assert note(service, template="moving") == str(round_)
    uproot(service, "moving")
    assert "no template named moving" in refusal(ask(service, template="moving"), 404, "not_found")


def test_any_template_can_be_the_default(service):
    noted(service, "usual", "usual")
    note(service, session="before")
    make_default(service, "usual")
    try:
        assert (note(service), note(service, template="host")) == ("usual", "none")
        assert (note(service, session="before"), note(service, session="after")) == (
            "none",
            "usual",
        )
        listed = service.request("GET", "/v1/templates").json["templates"]
        assert [one["name"] for one in listed if one["default"]] == ["usual"]
    finally:
        make_default(service, "host")
    assert (note(service), note(service, session="after")) == ("none", "usual")


def test_a_session_keeps_its_template_and_outlasts_its_removal(service):
    noted(service, "base1", "one")
    service.output("echo -n work > f", "bash", session="s", template="base1")
    assert service.request("GET", "/v1/sessions/s").json["template"] == "base1"
    assert "base1, not host" in refusal(ask(service, session="s", template="host"), 409, "conflict")
    assert service.request("POST", "/v1/sessions/s/fork", {"name": "t"}).json["template"] == "base1"
    reply = service.run(f"cat /{NOTE}", "bash", session="t")
    assert reply["stdout"] == "one" and "template" not in str(reply["notices"])

    uproot(service, "base1")
    assert "has been removed" in refusal(ask(service, session="s"), 409, "conflict")
    assert service.request("GET", "/v1/sessions/s/files/f").body == b"work"
    noted(service, "base1", "two")
    reply = service.run(f"cat f /{NOTE}", "bash", session="s")
    assert reply["stdout"] == "worktwo" and "The template has changed" in str(reply["notices"])


def test_every_way_to_make_a_session_takes_a_template(service):
    noted(service, "chosen", "chosen")
    turn = service.request("POST", "/v1/sessions/a/turns", {"template": "chosen"}).json["turn"]
    assert note(service, session="a", turn=turn) == "chosen"
    assert ask(service, session="a", turn=turn, template="host").status == 409
    service.request("POST", f"/v1/sessions/a/turns/{turn}/end", {})

    service.request("PUT", "/v1/sessions/b/files/f?template=chosen", b"x")
    call = {"name": "write_file", "arguments": {"path": "f", "content": "x"}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    headers = {"Berth-Template": "chosen", "Content-Type": "application/json"}
    headers["Accept"] = "application/json, text/event-stream"
    service.request("POST", "/mcp/c", message, headers)
    assert (
        service.berth("shell", "-s", "d", "--template", "chosen", stdin=b"exit\n").returncode == 0
    )
    service.berth("cp", "--template", "chosen", "-", "e:f", stdin=b"x")
    service.berth("mcp", "-s", "f", "--template", "chosen", stdin=lines(message))
    assert [note(service, session=name) for name in "bcdef"] == ["chosen"] * 5

    ran = service.berth("run", "--template", "chosen", "-l", "bash", "-c", f"cat /{NOTE}")
    assert ran.stdout == "chosen"
    assert "a template's name" in refusal(ask(service, template="../x"), 400, "invalid_request")


def test_e2b_takes_a_template_s_name_and_still_its_aliases(service):
    noted(service, "for-e2b", "e2b")
    for name, status in (("for-e2b", 200), ("base", 404)):
        made = service.request("POST", "/sandboxes", {"templateID": name}, {"X-API-KEY": KEY}).json
        assert made["templateID"] == name
        headers = {"E2b-Sandbox-Id": made["sandboxID"], "E2b-Sandbox-Port": "49983"}
        headers["X-Access-Token"] = made["envdAccessToken"]
        assert service.request("GET", f"/files?path=/{NOTE}", None, headers, None).status == status
        service.request("DELETE", f"/sandboxes/{made['sandboxID']}", None, {"X-API-KEY": KEY})


def test_more_templates_than_the_pool_has_places_share_one_worker(owner):
    with quick_service(
        owner,
        SANDBOX_POOL_MAX_ALLOCATED=1,
        SANDBOX_MAX_CONCURRENT_CREATES=1,
        SANDBOX_POOL_TARGET_IDLE=0,
    ) as service:
        for number in range(34):
            noted(service, f"n{number}", str(number))
            assert note(service, template=f"n{number}") == str(number)
        assert note(service) == "none" and service.pool()["allocated"] == 1


def test_a_command_s_own_service_has_the_state_folder_s_templates(service, owner):
    noted(service, "alone", "alone")
    state = owner.folder()
    shutil.copytree(service.state / "templates", state / "templates", symlinks=True)
    arguments = ("run", "--template", "alone", "-l", "bash", "-c", f"cat /{NOTE}")
    assert owner.berth(*arguments, env={"SANDBOX_STATE_DIR": state}).stdout == "alone"


def zygotes(service):
    return len(Family(service).zygotes())


def test_only_a_trusted_template_s_python_runs_outside_a_jail(owner):
    probe = (
        "import os\nSTATUS = open('/proc/self/status').read()\nFIRST = open('/proc/1/comm').read()"
    )
    settings = {**QUICK, "SANDBOX_ZYGOTE": "true", "SANDBOX_TRUSTED_TEMPLATES": "ours"}
    code = (
        "import sys; m = sys.modules['probe']; print(m.FIRST.strip(), 'Seccomp:\\t2' in m.STATUS)"
    )
    with Service(owner, **settings) as service:
        fields = {"preload": "probe", "env": ["PYTHONPATH=/srv/lib"]}
        for name in ("ours", "theirs"):
            plant(service, name, [layer(service, {"srv/lib/probe.py": probe})], **fields)
        assert service.output(code, template="theirs") == "berth-guest True\n"
        assert zygotes(service) == 1
        assert service.output(code, template="ours").startswith("berth-control ")
        assert zygotes(service) == 2

        plant(service, "ours", [layer(service, {"srv/lib/probe.py": "NEW = 1"})], **fields)
        assert service.output("import probe; print(probe.NEW)", template="ours") == "1\n"
        # The old one ends later, if a worker was being made from it just then.
        wait_for(lambda: zygotes(service) == 2, "the old revision's zygote to end")


def test_an_image_s_own_python_runs_with_a_zygote_and_without(owner):
    def fill(top):
        small_root(top, GUEST)
        python_root(top)

    settings = {**QUICK, "SANDBOX_ZYGOTE": "true", "SANDBOX_TRUSTED_TEMPLATES": "forked,unforkable"}
    fields = {**IMAGE, "python": "/usr/local/bin/python3", "workdir": "/app"}
    code = "import os, sys; print(sys.executable, os.getcwd(), sys.orig_argv[4])"
    with Service(owner, **settings) as service:
        root = layer(service, {"app/x": ""}, fill)
        leak = layer(service, {"srv/leak.py": "FILE = open('/srv/leak.py')"})
        plant(service, "plain", [root], **fields)
        plant(service, "forked", [root], **fields)
        plant(
            service,
            "unforkable",
            [leak, root],
            **{**fields, "env": ["PYTHONPATH=/srv"]},
            preload="leak",
        )
        for name, how in (("plain", "kernel"), ("forked", "zygote"), ("unforkable", "kernel")):
            printed = service.output("kept = 7; " + code, template=name, session=name)
            assert printed == f"/usr/local/bin/python3 /app {how}\n"
        assert "cannot be forked" in service.log
        service.request("POST", "/v1/sessions/forked/suspend", {"keep_memory": False})
        assert service.output("print(kept)", session="forked") == "7\n"

        # Frames under /usr are hidden as a library's, but these are the user's.
        deep = {**fields, "workdir": "/usr/src/app"}
        plant(service, "deep", [layer(service, {"usr/src/app/x": ""}), root], **deep)
        mine = [{"path": "mine.py", "text": "1 / 0"}]
        traceback = service.run("import mine", template="deep", put=mine)["error"]["traceback"]
        assert 'File "/usr/src/app/mine.py", line 1' in traceback


def test_an_image_s_sudo_works_whatever_its_own_rules_say(service):
    require(os.geteuid() == 0 and shutil.which("sudo"), "needs root and sudo")

    def fill(top):
        small_root(top, GUEST)
        files = [
            "/usr/bin/sudo",
            *Path("/usr/libexec/sudo").glob("sudoers.so"),
            *Path("/lib").glob("*/security/pam_permit.so"),
        ]
        for path in files:
            copy_file(path, top / str(path)[1:])
        copy_libraries(top, *files)

    files = {"etc/sudoers": "", "etc/pam.d/sudo": "auth required pam_deny.so\n"}
    plant(service, "sudoing", [layer(service, files, fill)], **IMAGE)
    assert service.output("/usr/bin/sudo /tools/id -u", "bash", template="sudoing") == "0\n"


def test_replicas_have_the_templates_of_their_controller(owner, postgres):
    with Valkey() as valkey, Cluster(owner, valkey, postgres) as cluster:
        home = SimpleNamespace(account=owner, state=cluster.controller.state)
        a, b = cluster.replicas
        for text, replica in (("1", a), ("2", b), ("3", a)):
            noted(home, "shared", text)
            assert note(replica, template="shared") == text
        assert (note(a, session="s", template="shared"), note(b, session="s")) == ("3", "3")
        listed = b.request("GET", "/v1/templates").json["templates"]
        assert [one["name"] for one in listed] == ["host", "shared"]
        make_default(home, "shared")
        assert (note(b), note(a)) == ("3", "3")
        assert "no template named nope" in refusal(ask(a, template="nope"), 404, "not_found")
