"""The Debian package under a real systemd. The tests follow one installation through its life."""

from pathlib import Path

import pytest
from systems import PANDAS, output_of

STRANGERS = "find /var/lib/berth ! -user berth"
IMAGE = """cd /var/tmp; rm -rf image; mkdir -p image/usr; cd image; echo hi >usr/note
    tar -cf layer.tar usr
    printf '{"os": "linux", "architecture": "%s", "rootfs": {"diff_ids": ["sha256:%.64s"]}}' \
        $(dpkg --print-architecture) "$(sha256sum layer.tar)" >config.json
    echo '[{"Config": "config.json", "Layers": ["layer.tar"]}]' >manifest.json
    (umask 077; tar -cf /root/image.tar manifest.json config.json layer.tar)"""


@pytest.fixture(scope="module")
def system(installed):
    if not Path("/sys/fs/cgroup/cgroup.controllers").exists():
        installed.run("echo SANDBOX_REQUIRE_CGROUP=false >>/etc/berth/berth.env")
    with installed.booted():
        yield installed


def test_lintian_finds_no_error_and_no_warning(package):
    output_of(["lintian", "--allow-root", "--fail-on", "error,warning", package])


def test_the_service_starts_at_boot_and_runs_a_pandas_cell(system):
    assert system.run("systemd-analyze verify --man=no berth.service 2>&1") == ""
    assert system.run("systemctl is-active berth || journalctl -u berth") == "active\n"
    assert "http://127.0.0.1:7710" in system.run("sudo berth status", "admin")
    assert system.run(f"sudo berth run -s first -c 'x = 41; {PANDAS}'", "admin") == "6\n"
    assert system.run("berth run -l typescript -c 'console.log(2 as number)'") == "2\n"


def test_only_its_group_uses_it_without_sudo(system):
    assert "the group berth" in system.run("! berth status 2>&1", "admin")
    system.run("adduser admin berth")
    assert system.run("berth run -s first -c 'print(x)'", "admin") == "41\n"
    system.run("! cat /var/lib/berth/key && ! ls /var/lib/berth/data", "admin")


def test_roots_commands_leave_the_state_folder_to_the_service(system):
    system.run(IMAGE)
    system.run("berth template import tiny /root/image.tar; berth backup /root/backup.tar")
    system.run("systemctl stop berth")
    assert system.run("systemctl show berth -P Result") == "success\n"
    assert "systemctl start berth" in system.run("! berth ls 2>&1")
    system.run("berth restore --replace /root/backup.tar; systemctl start berth")
    assert "tiny" in system.run("berth template ls")
    assert system.run(STRANGERS) == ""


def test_an_upgrade_restarts_it_and_keeps_sessions(system):
    before = system.run("systemctl show berth -P MainPID")
    system.run("dpkg -i /var/tmp/berth.deb")
    assert system.run("systemctl show berth -P MainPID") not in (before, "0\n")
    assert system.run("berth run -s first -c 'print(x)'", "admin") == "41\n"


def test_as_root_it_gives_sandboxes_sudo_and_keeps_sessions(system):
    system.run("""install -D -t /etc/systemd/system/berth.service.d /usr/share/berth/as-root.conf
        systemctl daemon-reload; systemctl restart berth""")
    assert system.run("berth run -s first -l bash -c 'sudo id -u'", "admin") == "0\n"
    assert system.run("berth run -s first -c 'print(x)'", "admin") == "41\n"


def test_removing_and_purging_keep_the_data(system):
    system.run("dpkg --remove berth; ! systemctl is-active berth && test -f /etc/berth/berth.env")
    assert "/var/lib/berth" in system.run("dpkg --purge berth")
    system.run("test ! -e /etc/berth; test -s /var/lib/berth/data/records.db")
    assert system.run("find /etc/systemd -name berth.service") == ""
