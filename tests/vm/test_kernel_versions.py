"""What depends on the kernel's version works, or `berth doctor` says that it does not."""

import os
import re

import pytest

from conversations import Session
from harness import QUICK, Service
from jails import outcome, places
from planting import layer, plant
from running import wheel

VERSION = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
DEB = """
mkdir -p tree/DEBIAN tree/usr/share/demo
echo installed >tree/usr/share/demo/note
printf '%s\\n' 'Package: demo' 'Version: 1' 'Architecture: all' 'Maintainer: a <a@a.test>' \\
    'Description: demo' >tree/DEBIAN/control
dpkg-deb -Znone --root-owner-group --build tree demo.deb
"""


@pytest.fixture(scope="module")
def service(account):
    with Service(account, **QUICK) as running:
        yield running


def test_the_systems_folders_can_be_replaced_unless_the_doctor_warns(service):
    def probe():
        os.rmdir("/usr/local/src")
        os.mkdir("/usr/local/new")
        return [
            outcome(os.mkdir, "/usr/local/src"),
            outcome(os.rename, "/usr/local/new", "/usr/local/renamed"),
        ]

    is_old = VERSION < (6, 6)
    assert places(service)[-1](probe) == (["EIO", "EXDEV"] if is_old else ["done", "done"])
    assert ("use Linux 6.6 or later" in service.account.berth("doctor").stdout) == is_old


@pytest.mark.parametrize("account", ["root"], indirect=True)
def test_a_deb_with_a_new_folder_needs_linux_6_6_or_the_folder_made_first(service):
    session = Session(service)
    session.output(DEB)
    reply = session.run("sudo dpkg -i demo.deb")
    if VERSION < (6, 6):
        assert "Invalid cross-device link" in reply["stderr"], reply
        reply = session.run("sudo mkdir /usr/share/demo && sudo dpkg -i demo.deb")
    assert reply["status"] == "ok", reply
    session.store()
    assert session.output("cat /usr/share/demo/note") == "installed\n"


def test_what_pip_installs_and_upgrades_outlasts_a_suspension(service):
    session = Session(service)
    for version in ("1", "2"):
        package = wheel("hello", version, f"def main(): print({version})")
        session.output(f"pip install -q --no-index {package['path']}", put=[package])
        session.store()
        assert session.output("hello-tool") == f"{version}\n"


def test_a_session_on_a_template_is_parked_stored_and_resumed(service):
    plant(service, "noted", [layer(service, {"usr/share/note": "note\n"})])
    session = Session(service)
    sudo = "sudo " * (service.account.kind == "root")
    change = f"mkdir a; echo home >a/file; mv a b; echo usr | {sudo}tee /usr/local/lib/file"
    session.output(f"{change}; echo tmp >/tmp/file", template="noted")
    assert session.ok("POST", "/suspend", {})["state"] == "parked"
    assert session.output("cat /tmp/file") == "tmp\n"
    session.store()
    assert session.output("cat /usr/share/note b/file /usr/local/lib/file") == "note\nhome\nusr\n"


def test_a_template_runs_on_a_kernel_whose_overlays_take_no_idmap(account):
    # Only the version is pretended, and no_new_privs keeps a trial from showing better.
    older = ("setarch", "--uname-2.6", "setpriv", "--no-new-privs")
    with Service(account, wrapper=older, **QUICK) as service:
        plant(service, "noted", [layer(service, {"usr/share/note": "note\n"})])
        code = "cat /usr/share/note; stat -c %u /usr/share/note"
        owner = 65534 if account.kind == "root" else 1000
        assert service.output(code, "bash", template="noted") == f"note\n{owner}\n"
