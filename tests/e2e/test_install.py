"""What `make install` puts in place. tests/install has the package and the container at work."""

import json
import re
import socket
import subprocess

import pytest

from harness import BUILD, PATIENCE, ROOT
from replicas import Controller
from running import quick_service


def install(program, destination, prefix="/opt/b"):
    command = [ROOT / "packaging/install.sh", program, prefix]
    env = {"PATH": "/usr/bin", "DESTDIR": destination}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    destination = tmp_path_factory.mktemp("a stage")
    done = install(BUILD / "berth", destination)
    assert done.returncode == 0, done.stderr
    return destination / "opt/b"


def test_uninstalling_removes_exactly_what_was_installed(tmp_path):
    assert install(BUILD / "berth", tmp_path).returncode == 0
    unit = tmp_path / "opt/b/lib/systemd/system/berth.service"
    assert "ExecStart=/opt/b/bin/berth serve" in unit.read_text()
    (tmp_path / "opt/b/bin/other").touch()
    assert install("--remove", tmp_path).returncode == 0
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["other"]
    assert "absolute path" in install(BUILD / "berth", tmp_path, "here").stderr


def test_the_man_page_has_every_command_option_and_setting(prefix, user):
    page = (prefix / "share/man/man1/berth.1").read_text().replace("\\-", "-")
    commands = re.findall(r"^  (\w+)", user.berth("--help").stdout, re.MULTILINE)
    assert re.findall(r"^\.SS berth (\w+)", page, re.MULTILINE) == commands
    words = re.findall(r"^  (?:.{4}(--\S+)|(SANDBOX\w+)=)", user.berth("serve", "-h").stdout, re.M)
    assert len(words) > 50
    assert [word for word in map("".join, words) if f"\\fB{word}\\fR" not in page] == []


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("berth se", "serve settings"),
        ("berth key ''", "create list revoke"),
        ("berth template i", "import"),
        ("berth key create --a", "--account --admin"),
        ("berth run ''", ""),
    ],
)
def test_bash_completes_commands_actions_and_options(prefix, line, offers):
    script = f""". share/bash-completion/completions/berth; COMP_WORDS=({line})
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _berth; echo "${{COMPREPLY[@]}}" """
    env = {"PATH": f"{prefix}/bin:/usr/bin"}
    assert (
        subprocess.check_output(["bash", "-c", script], cwd=prefix, env=env, text=True).strip()
        == offers
    )


def test_systemd_hears_of_readiness_and_of_the_time_that_a_stop_needs(user):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(PATIENCE)
        name = "@" + systemd.getsockname()[1:].decode()
        with quick_service(user, NOTIFY_SOCKET=name, SANDBOX_DRAIN_SECONDS=600) as service:
            assert systemd.recv(100) == b"READY=1"
            assert (service.state / "service.json").stat().st_mode & 0o777 == 0o600
        assert int(systemd.recv(100).rpartition(b"EXTEND_TIMEOUT_USEC=")[2]) > 2 * 600 * 10**6


def test_systemd_hears_that_the_controller_is_ready(user):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(PATIENCE)
        with Controller(user, NOTIFY_SOCKET="@" + systemd.getsockname()[1:].decode()):
            assert systemd.recv(100) == b"READY=1"
        assert systemd.recv(100).startswith(b"STOPPING=1")


def test_the_manual_of_the_command_line_has_every_command(user):
    commands = re.findall(r"^  (\w+) ", user.berth("--help").stdout, re.MULTILINE)
    rows = re.findall(r"^\| (.*?) \|", (ROOT / "docs/cli.md").read_text(), re.MULTILINE)
    assert commands and set(commands) <= set(re.findall(r"`(\w+)", " ".join(rows)))


def test_the_containers_filter_allows_all_that_a_jails_does():
    in_jail = set(re.findall(r'"(\w+)"', (ROOT / "src/jail/filter_calls.inc").read_text()))
    rules = json.loads((ROOT / "deploy/seccomp.json").read_text())["syscalls"]
    assert in_jail - {name for rule in rules for name in rule["names"]} == set()
