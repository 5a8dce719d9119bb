"""Templates made from an image, from requirements and from a session, and run."""

import functools
import http.server
import io
import shutil
import subprocess
import tarfile
import threading
from contextlib import contextmanager

import pytest

from harness import BUILD, PATIENCE, require
from images import Store, names_in, write_wheel
from planting import copy_file, copy_libraries, layer, plant, small_root
from running import quick_service

CONTAINERFILE = """\
FROM scratch
COPY root/ /
COPY greeting /app/greeting
ENV GREETING="hello there"
WORKDIR /app
"""


@pytest.fixture(scope="module")
def running(account):
    with quick_service(account) as service:
        yield service


@pytest.fixture(scope="module")
def store(running):
    return Store(running.account, running.state)


@pytest.fixture(scope="module")
def built(root):
    """A folder with an image of bash alone, as buildah writes it in each format."""
    require(shutil.which("buildah"), "needs buildah")
    work = root.folder()
    work.chmod(0o755)
    copy_file("/bin/bash", work / "root/bin/bash")
    # A sanitized guest is not static.
    copy_libraries(work / "root", "/bin/bash", BUILD / "src/guest/guest")
    (work / "greeting").write_text("from the image\n")
    (work / "Containerfile").write_text(CONTAINERFILE)
    buildah = ["unshare", "--mount", "--net", "buildah", "--storage-driver=vfs"]
    buildah += [f"--root={work}/store", f"--runroot={work}/run"]
    for arguments in (
        ["build", "--pull-never", "--isolation=chroot", "--tag=small", "."],
        ["push", "small", "docker-archive:docker-archive.tar:small:1"],
        ["push", "small", "oci-archive:oci-archive.tar:small:1"],
    ):
        subprocess.run([*buildah, *arguments], cwd=work, check=True, timeout=PATIENCE)
    return work


@pytest.mark.parametrize("form", ["docker-archive", "oci-archive"])
def test_an_image_built_with_buildah_runs_as_a_template(running, store, built, form):
    said = store.do("import", form, stdin=(built / f"{form}.tar").read_bytes()).stderr
    assert "has no python3" in said and "has no bash" not in said
    code = 'echo "$GREETING, $(</app/greeting), in $PWD"; [ ! -e /usr/bin/python3 ]'
    assert running.output(code, "bash", template=form) == "hello there, from the image, in /app\n"


def test_code_uploads_and_downloads_share_an_image_s_workdir(running, store, built):
    store.do("import", "app", stdin=(built / "oci-archive.tar").read_bytes())
    files = "/v1/sessions/app/files"
    running.request("PUT", f"{files}/sent?template=app", b"sent")
    code = 'echo "$(<sent) to $PWD" > made && echo more >> greeting'
    running.output(code, "bash", session="app")
    assert running.request("GET", f"{files}/made").body == b"sent to /app\n"
    running.request("POST", "/v1/sessions/app/suspend", {"keep_memory": False})
    assert running.request("GET", f"{files}/greeting").body == b"from the image\nmore\n"
    assert running.output('echo "$(</app/made)"', "bash", session="app") == "sent to /app\n"


INSTALL = """
set -e
mkdir -p ~/.cache ~/.local/lib ~/.local/share ~/node_modules/left-pad
echo cached > ~/.cache/x && ln ~/.cache/x ~/.local/lib/linked && ln ~/.cache/x ~/.local/lib/too
echo pad > ~/node_modules/left-pad/índex.js
echo secret | tee ~/notes ~/.local/share/history /tmp/x > /dev/null
as_root=$(sudo -n true 2>/dev/null && echo sudo || true)
$as_root sh -ec '
    printf "#!/bin/sh\\necho tool" > /usr/local/bin/tool && chmod 755 /usr/local/bin/tool
    ln -s /etc/passwd /usr/local/bin/link && ln /usr/local/bin/tool /usr/local/bin/same
    echo secret > /var/log/x
    rm /etc/os-release
    rm -r /etc/pam.d && mkdir /etc/pam.d && touch /etc/pam.d/new
    printf "%s required pam_permit.so\\n" auth account session > /etc/pam.d/other'
"""
CHECK = """
tool; cat ~/.local/lib/linked ~/.local/lib/too ~/node_modules/left-pad/índex.js
readlink /usr/local/bin/link; ls /etc/pam.d; ls /etc/os-release /etc/passwd ~/notes 2>/dev/null; :
"""


def test_a_saved_template_has_what_was_installed_and_none_of_the_users_files(running, store):
    running.output(INSTALL, "bash", session="installer")
    running.output("token = 'secret'", session="installer")
    store.do("save", "saved", "-s", "installer")
    shown = running.output(CHECK, "bash", template="saved").split()
    assert shown == [
        "tool",
        "cached",
        "cached",
        "pad",
        "/etc/passwd",
        "new",
        "other",
        "/etc/passwd",
    ]

    tree = store.layers / store.show("saved")["layers"][0]
    files = [tree / name for name in names_in(tree) if (tree / name).is_file()]
    assert files and not [path for path in files if b"secret" in path.read_bytes()]
    assert (tree / "usr/local/bin/same").samefile(tree / "usr/local/bin/tool")

    running.output("rm ~/.local/lib/too", "bash", session="second", template="saved")
    store.do("save", "saved", "-s", "second")
    assert len(store.show("saved")["layers"]) == 2
    assert running.output("ls ~/.local/lib; tool", "bash", template="saved") == "linked\ntool\n"


def test_what_is_installed_in_an_image_s_virtual_environment_is_saved(running, store):
    venv = "home/user/.venv"
    files = {"app/.keep": "", f"{venv}/bin/python3": "", f"{venv}/lib/old": ""}
    root = layer(running, files, lambda top: small_root(top, BUILD / "src/guest/guest"))
    if running.account.kind == "root":
        subprocess.run(["chown", "-R", "1000:1000", store.layers / root / venv], check=True)
    fields = {"python": "/app/.venv/bin/python3", "bash": "/tools/bash", "workdir": "/app"}
    plant(running, "uv", [root], over_host=False, **fields)
    code = "echo > .venv/lib/new > .venv/bin/tool > .venv/library > notes"
    running.output(code, "bash", template="uv", session="uv")
    store.do("save", "uv2", "-s", "uv")
    code = "echo > .venv/mine; echo * .venv/* .venv/*/*"
    assert running.output(code, "bash", template="uv2").replace(".venv/", "").split() == [
        *("*", "bin", "lib", "mine"),
        *("bin/python3", "bin/tool", "lib/new", "lib/old"),
    ]


def test_only_committed_files_of_ones_own_session_are_saved(running, store):
    assert "nobody" in store.refusal("save", "none", "-s", "nobody")
    running.output("mkdir ~/node_modules; touch ~/node_modules/a ~/b", "bash", session="busy")
    changes = running.request("GET", "/v1/sessions/busy/layer").body
    with tarfile.open(fileobj=io.BytesIO(changes)) as archive:
        assert [each.name for each in archive if each.isfile()] == ["home/user/node_modules/a"]
    assert "busy" in store.refusal("save", "none", "-s", "busy", "--member=another")
    running.request("POST", "/v1/sessions/busy/turns", {})
    assert "a turn is open" in store.refusal("save", "none", "-s", "busy")


@contextmanager
def index_of(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_pip_installs_from_its_index_though_the_service_allows_nothing(running, store, tmp_path):
    (tmp_path / "greeter").mkdir()
    write_wheel(tmp_path / "greeter", "greeter", "WORD = 'hello'")
    requirements = store.account.folder() / "requirements.txt"
    requirements.write_text("# café\r\ngreeter==1.0\r\n", encoding="utf-16")
    with index_of(tmp_path) as url:
        store.do("create", "made", "-r", requirements, "--index-url", url, "--preload=greeter")
    assert running.output("import greeter; print(greeter.WORD)", template="made") == "hello\n"
    assert store.show("made")["preload"] == "greeter"


def test_pip_reaches_nothing_but_its_index_and_its_failure_is_shown(user, tmp_path):
    wheel = write_wheel(tmp_path, "greeter", "")
    with index_of(tmp_path) as url, index_of(tmp_path) as other:
        requirements = f"greeter @ {other}/{wheel.name}".encode()
        said = Store(user).refusal("create", "t", "-r-", "--index-url", url, stdin=requirements)
    assert "403" in said and "pip failed" in said and "--allow" in said


def test_wheels_need_no_index_and_no_service(user):
    store, wheels = Store(user), user.folder()
    write_wheel(wheels, "greeter", "WORD = 'offline'")
    store.do("create", "made", "-r-", "--wheels", wheels, stdin=b"\xef\xbb\xbfgreeter\r\n")
    hint = "SANDBOX_TRUSTED_TEMPLATES=made"
    for trusted in ("", "made"):
        env = {"SANDBOX_ZYGOTE": "true", "SANDBOX_TRUSTED_TEMPLATES": trusted}
        assert (hint in store.do("default", "made", env=env).stderr) == (not trusted)
    assert store.berth("run", "-c", "import greeter; print(greeter.WORD)").stdout == "offline\n"
    assert len(list(store.layers.iterdir())) == 1
