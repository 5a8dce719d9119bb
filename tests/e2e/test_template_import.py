"""`berth template import`, and managing what it makes. No service runs here."""

import fcntl
import gzip
import json
import os
import re
import select
import shutil
import signal
import stat
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import PATIENCE, require, wait_for
from images import (
    ARCHITECTURE,
    MTIME,
    PACKERS,
    Layout,
    Store,
    digest,
    entry,
    folder,
    hard_link,
    names_in,
    oci_archive,
    old_docker_archive,
    symlink,
    tar,
)

ONE = tar(entry("one", b"1"))
TWO = tar(entry("two", b"2"))


@pytest.fixture
def store(account):
    return Store(account)


@pytest.fixture
def any_store(user):
    """For what does not depend on who runs it."""
    return Store(user)


@pytest.mark.parametrize("packer", PACKERS)
def test_layers_may_be_compressed(any_store, packer):
    require(packer != "zstd" or shutil.which("zstd"), "needs zstd")
    tree = any_store.imported(oci_archive(ONE, tar(), TWO, packer=packer))
    assert names_in(tree) == ["one", "two", "usr"]


def test_an_old_docker_archive_may_be_gzipped_and_repeat_a_layer(store):
    path = store.account.folder() / "image.tar.gz"
    layers = ONE, tar(entry("one", b"changed")), ONE
    path.write_bytes(gzip.compress(old_docker_archive(*layers, Env=["A=b c"], WorkingDir="app")))
    assert (store.imported(b"", path) / "one").read_text() == "1"
    shown = store.show("t")
    assert (shown["env"], shown["workdir"], shown["over_host"]) == (["A=b c"], "/app", False)


def test_a_workdir_s_files_join_the_home_folder_s(store):
    files = ("srv/app/.local/a", "srv/app/both", "home/user/.local/b", "home/user/both")
    layer = tar(*(entry(name, name.encode()) for name in files), symlink("app", "srv/app"))
    home = store.imported(oci_archive(layer, WorkingDir="/app/")) / "home/user"
    assert names_in(home) == [".local", ".local/a", ".local/b", "both"]
    assert (home / "both").read_text() == "srv/app/both"
    assert store.show("t")["workdir"] == "/srv/app"


@pytest.mark.parametrize("workdir", ["/", "/usr", "/tmp", "/home/user/app", "/link"])
def test_a_workdir_that_the_system_needs_stays_where_it_is(any_store, workdir):
    layer = tar(entry("usr/bin/a"), symlink("link", "usr/bin"))
    assert (any_store.imported(oci_archive(layer, WorkingDir=workdir)) / "usr/bin/a").exists()
    assert any_store.show("t")["workdir"] == ""


def test_whiteouts_remove_only_what_lower_layers_brought(store):
    lower = tar(
        *(entry(name) for name in ("gone", "tree/a/b", "opaque/old", "opaque/sub/old", "again")),
        entry("becomes_folder"),
        entry("becomes_file/x"),
    )
    upper = tar(
        entry(".wh.gone"),
        entry(".wh.tree"),
        entry("missing/.wh.x"),
        entry("opaque/sub/before"),
        entry("opaque/.wh..wh..opq"),
        entry("opaque/after"),
        entry("again", b"new"),
        entry(".wh.again"),
        folder("becomes_folder"),
        entry("becomes_file"),
    )
    tree = store.imported(oci_archive(lower, upper))
    kept = "again becomes_file becomes_folder opaque opaque/after opaque/sub opaque/sub/before usr"
    assert names_in(tree) == kept.split()
    assert (tree / "again").read_text() == "new"
    assert (tree / "becomes_folder").is_dir() and (tree / "becomes_file").is_file()


def test_links_names_and_times_are_kept(store):
    names = ["cafe\u0301", "caf\u00e9", "._apple", "\udcff", "long" * 60]
    lower = tar(folder("usr/bin"), symlink("bin", "usr/bin"), entry("usr/bin/a", b"old"))
    middle = tar(hard_link("bin/b", "./bin/a"), hard_link("c", "usr/bin/a"), folder("d"))
    upper = tar(entry("bin/a", b"new"), folder("d"), *(entry(f"d/{name}") for name in names))
    tree = store.imported(oci_archive(lower, middle, upper))
    assert os.readlink(tree / "bin") == "usr/bin"
    assert [(tree / "usr/bin" / name).read_text() for name in "ab"] == ["new", "old"]
    assert (tree / "usr/bin/b").samefile(tree / "c")
    assert sorted(os.listdir(tree / "d")) == sorted(names)
    assert [(tree / name).stat().st_mtime for name in "cd"] == [MTIME, MTIME]


def test_owners_and_modes_are_kept_and_out_of_the_hosts_reach(store):
    layer = tar(
        entry("sudo", mode=0o4755),
        hard_link("sudoedit", "sudo"),
        entry("shadow", mode=0o000, gid=42),
        folder("closed", mode=0o500, uid=1000, gid=1000),
        entry("closed/file", uid=3_000_000),
        entry("null", kind=tarfile.CHRTYPE, devmajor=1, devminor=3),
        entry("zero_zero", kind=tarfile.CHRTYPE),
        entry("pipe", kind=tarfile.FIFOTYPE),
    )
    result = store.do("import", "t", stdin=oci_archive(layer))
    (tree,) = store.layers.iterdir()
    found = {name: (tree / name).stat() for name in names_in(tree)}
    found = {name: (stat.S_IMODE(s.st_mode), s.st_uid, s.st_gid) for name, s in found.items()}
    assert sorted(found) == ["closed", "closed/file", "shadow", "sudo", "sudoedit", "usr"]
    assert "devices and named pipes were left out: 3" in result.stderr
    assert stat.S_IMODE(store.layers.stat().st_mode) == 0o700
    wanted = [found[name] for name in ("sudo", "shadow", "closed", "closed/file")]
    if store.account.kind == "root":
        assert wanted == [(0o4755, 0, 0), (0, 0, 42), (0o500, 1000, 1000), (0o644, 65534, 0)]
    else:
        assert [mode for mode, *_ in wanted] == [0o755, 0o400, 0o700, 0o644]
        assert {uid for _, uid, _ in wanted} == {store.account.uid}
    store.do("rm", "t")
    assert store.contents() == []


def test_a_set_gid_state_folder_gives_its_group_to_no_file(user):
    require(os.geteuid() == 0, "needs root")
    store = Store(user)
    os.chown(store.state, -1, 4242)
    store.state.chmod(0o2770)
    tree = store.imported(oci_archive(tar(entry("a/b"))))
    assert {path.stat().st_gid for path in (tree, *tree.rglob("*"))} == {user.uid}


def test_no_name_or_link_leads_out(store):
    outside = store.account.folder()
    outside.chmod(0o777)
    (outside / "kept").write_text("kept")
    layer = tar(
        entry(f"{outside}/absolute"),
        symlink("up", "../" * 20 + str(outside)),
        symlink("over", outside),
        symlink("file", outside / "kept"),
        *(entry(name, b"x") for name in ("up/a", "over/b", "file", "over/.wh.kept")),
    )
    tree = store.imported(oci_archive(layer))
    assert names_in(tree / outside.relative_to("/")) == ["a", "absolute", "b"]
    for link in (outside / "kept", "over/kept"):
        archive = oci_archive(layer, tar(hard_link("x", link)))
        assert "no file of the image" in store.refusal("import", "u", stdin=archive)
    assert names_in(outside) == ["kept"] and (outside / "kept").read_text() == "kept"


def damaged_blob():
    layout = Layout()
    image = layout.image(ONE, packer="plain")
    layout.blobs[digest(ONE)] = TWO
    return layout.archive(image)


def branching_lists():
    layout = Layout()
    descriptor = layout.image(ONE)
    for _ in range(10):
        descriptor = layout.blob({"manifests": [descriptor] * 2})
    return layout.archive(descriptor)


def without_layer():
    layout = Layout()
    image = layout.image(ONE, packer="plain")
    del layout.blobs[digest(ONE)]
    return layout.archive(image)


DEEP = "/".join("d" * 60)
HOLE = {"GNU.sparse.size": str(1 << 40), "GNU.sparse.numblocks": "1", "GNU.sparse.map": "0,1"}
REFUSED = {
    "empty": (b"", "not an image archive"),
    "text": (b"FROM debian\n" * 100, "not a tar archive"),
    "export": (ONE, "docker save"),
    "cut": (old_docker_archive(ONE)[:3000], "cut short"),
    "blob": (damaged_blob(), "the archive is damaged"),
    "layer": (old_docker_archive(ONE).replace(ONE, TWO), "layer 1 of 1: it has the digest"),
    "config": (old_docker_archive(ONE).replace(b"linux", b"Linux"), ".json has the digest"),
    "missing": (without_layer(), "the archive lacks sha256:"),
    "platform": (oci_archive(ONE, architecture="s390x"), f"--platform linux/{ARCHITECTURE}"),
    "lists": (branching_lists(), "more than 256 manifests"),
    "layers": (oci_archive(*[ONE] * 257), "more than 256 layers"),
    "dots": (oci_archive(tar(entry("a/../../x"))), 'may not hold ".."'),
    "link dots": (oci_archive(tar(hard_link("x", "../x"))), 'may not hold ".."'),
    "whiteout": (oci_archive(tar(entry("a/b"), entry("a/.wh.."))), "names no file"),
    "circle": (oci_archive(tar(symlink("a", "a"), entry("a/b"))), "in a circle"),
    "depth": (oci_archive(tar(symlink("a", DEEP), entry(f"a/{DEEP}"))), "at most 100 names"),
    "usr": (oci_archive(tar(symlink("usr", "/"))), "/usr must be a folder"),
    "bomb": (oci_archive(tar(entry("x", bytes(5 << 20)))), "SANDBOX_TEMPLATE_MAX_BYTES"),
    "padding": (oci_archive(ONE + bytes(5 << 20)), "SANDBOX_TEMPLATE_MAX_BYTES"),
    "hole": (oci_archive(tar(entry("x", b"x", pax_headers=HOLE))), "SANDBOX_TEMPLATE_MAX_BYTES"),
    "env": (oci_archive(ONE, Env=["A=" + "x" * 20000]), "16384 bytes"),
    "workdir": (oci_archive(ONE, WorkingDir="/w" * 128), "at most 255 bytes"),
    "nameless": (oci_archive(ONE, Env=["A"]), "not NAME=VALUE"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_archive_is_refused_with_the_reason(any_store, case):
    archive, reason = REFUSED[case]
    limit = {"SANDBOX_TEMPLATE_MAX_BYTES": "4M"}
    assert reason in any_store.refusal("import", "t", stdin=archive, env=limit)


def test_the_image_for_this_machine_is_chosen_from_a_list(any_store):
    layout = Layout()
    images = [
        {"digest": digest(b"a platform that was never pulled")},
        layout.image(ONE, architecture="s390x"),
        layout.image(TWO),
        layout.image(b"{}", architecture="unknown"),
    ]
    tree = any_store.imported(layout.archive(layout.blob({"manifests": images})))
    assert names_in(tree) == ["two", "usr"]


def test_one_of_several_images_must_be_named(any_store):
    layout = Layout()
    tags = {"docker.io/library/one:latest": ONE, "docker.io/library/two:3": TWO}
    archive = layout.archive(*(layout.image(layer, tag=tag) for tag, layer in tags.items()))
    assert "two:3); choose with --image" in any_store.refusal("import", "t", stdin=archive)
    assert "no image two" in any_store.refusal("import", "t", "--image=two", stdin=archive)
    assert "one" in names_in(any_store.imported(archive, "--image=one"))
    assert "two" in names_in(any_store.imported(archive, "--image=two:3"))


def test_import_says_what_each_language_lacks(any_store):
    slim = tar(
        entry("usr/local/bin/python3.12", mode=0o755),
        symlink("usr/local/bin/python3", "python3.12"),
        folder("usr/local/lib/python3.12/site-packages/cloudpickle"),
        folder("usr/lib/python3/dist-packages/IPython"),
    )
    said = any_store.do("import", "t", stdin=oci_archive(slim)).stderr
    assert "/usr/local/bin/python3 lacks IPython;" in said
    assert "has no node" in said and "has no bash" in said

    rest = tar(
        *(entry(name, mode=0o755) for name in ("opt/env/bin/python3", "bin/bash", "bin/node")),
        *(folder(f"opt/env/lib/python3.12/site-packages/{n}") for n in ("IPython", "cloudpickle")),
        *(folder(f"usr/local/lib/node_modules/{n}") for n in ("acorn", "acorn-walk", "esbuild")),
    )
    archive = oci_archive(slim, rest, Env=["PATH=/opt/env/bin:/usr/local/bin"])
    assert "warning" not in any_store.do("import", "t", stdin=archive).stderr
    assert any_store.show("t")["python"] == "/opt/env/bin/python3"


def filters_of(proc):
    return int(re.search(r"Seccomp_filters:\t(\d+)", (proc / "status").read_text())[1])


def unpacker_of(process):
    """Its folder in /proc, once it has loaded its filter."""
    children = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, check=False)
    proc = Path("/proc", children.stdout.decode().strip())
    return children.stdout and filters_of(proc) > filters_of(Path("/proc/self")) and proc


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_unpacker_is_confined_and_a_kill_leaves_the_old_template(store, number):
    store.imported(oci_archive(ONE))
    before, revision = store.contents(), store.show("t")["revision"]
    env = {"SANDBOX_STATE_DIR": store.state}
    with store.account.spawn("template", "import", "t", env=env, stdin=subprocess.PIPE) as process:
        unpacker = wait_for(lambda: unpacker_of(process))
        store.do("ls")
        (draft,) = set(store.contents()) - set(before)
        assert "Uid:\t0\t" not in (unpacker / "status").read_text()
        if os.geteuid() == 0:
            assert (unpacker / "root").samefile(draft)
            for kind in ("user", "mnt", "net", "pid", "ipc"):
                assert not (unpacker / "ns" / kind).samefile(f"/proc/self/ns/{kind}")
            assert len(os.listdir(unpacker / "fd")) == 4
        ended = os.pidfd_open(int(unpacker.name))
        process.send_signal(number)
        assert process.wait(PATIENCE) == -number
        assert select.select([ended], [], [], PATIENCE)[0]
        os.close(ended)
    assert store.show("t")["revision"] == revision
    assert store.contents() == before


def test_a_layer_stays_while_it_is_held(any_store):
    tree = any_store.imported(oci_archive(ONE))
    held = os.open(tree, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_SH)
    assert "still use its files" in any_store.do("rm", "t").stderr
    assert (tree / "one").exists()
    os.close(held)
    any_store.do("ls")
    assert any_store.contents() == []


def test_templates_are_listed_chosen_and_removed(any_store):
    do, refusal = any_store.do, any_store.refusal
    assert do("default").stdout == "host\n"
    do("import", "a", "--preload=json,csv", stdin=oci_archive(ONE, tag="app:\x1b[2J"), umask=0o77)
    do("default", "a", umask=0o77)
    for path in ("default", "names/a"):
        assert stat.S_IMODE((any_store.state / "templates" / path).stat().st_mode) == 0o644
    listed = json.loads(do("ls", "--json").stdout)["templates"]
    assert [(each["name"], each["default"]) for each in listed] == [("a", True), ("host", False)]
    assert "* a " in do("ls").stdout and "\x1b" not in do("ls").stdout
    assert "preload   json,csv\n" in do("show", "default").stdout

    assert "is the default" in refusal("rm", "a")
    assert "no template named b" in refusal("default", "b")
    assert "no template named b" in refusal("rm", "b")
    assert "built in" in refusal("rm", "host")
    assert "built in" in refusal("import", "default")
    assert "small letters" in refusal("import", "../a")
    assert "names of modules" in refusal("import", "b", "--preload=os;x")
    assert "import takes no --from" in any_store.berth("template", "import", "b", "--from=a").stderr
    do("default", "host")
    do("rm", "a")
    assert any_store.contents() == []


def test_a_damaged_description_costs_no_layer_and_can_be_removed(any_store):
    tree = any_store.imported(oci_archive(ONE))
    (any_store.state / "templates/names/t").write_text("{")
    assert "the template t" in any_store.do("ls").stderr
    assert tree.exists()
    any_store.do("rm", "t")
    assert any_store.contents() == []
