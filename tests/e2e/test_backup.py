"""`berth backup` and `berth restore`."""

import gzip
import io
import json
import os
import random
import re
import shutil
import stat
import subprocess
import tarfile

import pytest

from harness import ROOT, wait_for
from running import quick_service
from storage import Session, Store

LAYER = "ab" * 16
# More than a pipe holds, and so a backup that nobody reads stops at its first blob.
DATA = random.Random(1).randbytes(3 << 20)


def state_of(folder):
    return {"SANDBOX_STATE_DIR": folder}


def add_template(state):
    """One with all that a layer may hold."""
    layer = state / "templates/layers" / LAYER
    for folder in ("usr/local/share/opaque", "home/user/.local"):
        (layer / folder).mkdir(parents=True)
    share = layer / "usr/local/share"
    (share / "greeting").write_text("hello")
    (share / "greeting").chmod(0o4755)
    os.link(share / "greeting", share / os.fsdecode(b"twin-\xff"))
    (share / "link").symlink_to("/etc/é")
    os.mknod(share / "whiteout", stat.S_IFCHR)
    os.setxattr(share / "opaque", "user.overlay.opaque", b"y")
    description = {"format": 1, "revision": "cd" * 16, "over_host": True, "layers": [LAYER]}
    (state / "templates/names").mkdir(exist_ok=True)
    (state / "templates/names/mine").write_text(json.dumps(description))
    (state / "templates/layers" / ("ef" * 16)).mkdir()


@pytest.fixture(scope="module")
def backup(root):
    """Made while its session is deleted, and the session's chunks are collected."""
    with quick_service(root) as service:
        store = Store(service.state)
        key = service.berth("key", "create", "second").stdout.strip()
        session = Session(service, "kept")
        session.put("data.bin", DATA)
        add_template(service.state)
        (service.state / "key").write_text("e2b_" + "12" * 20)

        with root.spawn("backup", "-", env=state_of(service.state), stdout=subprocess.PIPE) as run:
            archive = b""
            while b"data/records.db" not in archive:
                archive += (block := run.stdout.read1())
                assert block
            session.delete()
            wait_for(lambda: store.count("trash") and not store.count("chunks"), "collection")
            second = service.berth("backup", root.folder() / "second.tar")
            assert second.returncode == 1 and "another backup" in second.stderr
            other = Session(service, "later")
            other.put("small", b"commits go on")
            other.delete()
            wait_for(lambda: not store.count("chunks"), "another pass")
            archive += run.stdout.read()
        assert run.returncode == 0
        store.await_empty()
    return archive, key


@pytest.fixture(scope="module")
def restored(backup, user):
    state = user.folder() / "new"
    done = user.berth("restore", "-", stdin=gzip.compress(backup[0], 1), env=state_of(state))
    assert done.returncode == 0, done.stderr
    return state


def test_another_user_serves_what_was_deleted_during_the_backup(backup, restored, user):
    with quick_service(user, state=restored) as service:
        assert Session(service, "kept").get("data.bin") == DATA
        assert Session(service, "kept").output("wc -c <data.bin") == f"{len(DATA)}\n"
        assert Session(service, "later").request("GET").status == 404
        assert service.request("GET", "/v1/sessions", key=backup[1]).status == 200
        assert service.output("cat /usr/local/share/greeting", "bash", template="mine") == "hello"
    assert (restored / "key").read_text() == "e2b_" + "12" * 20
    assert stat.S_IMODE((restored / "key").stat().st_mode) == 0o600


def test_forks_that_were_never_opened_come_back_and_outlive_their_source(user):
    archive, state = user.folder() / "backup.tar", user.folder() / "new"
    with quick_service(user) as service:
        source = Session(service)
        source.put("data.bin", DATA)
        names = source.name, (child := source.fork()).name, child.fork().name
        assert service.berth("backup", archive).returncode == 0
    assert user.berth("restore", archive, env=state_of(state)).returncode == 0
    with quick_service(user, state=state) as service:
        store = Store(state)
        for name in names:
            session = Session(service, name)
            assert session.get("data.bin") == DATA
            session.delete()
            store.await_collection()
        store.await_empty()


def test_a_layer_comes_back_whole_but_never_set_uid_for_a_user(restored, user):
    assert os.listdir(restored / "templates/layers") == [LAYER]
    share = restored / "templates/layers" / LAYER / "usr/local/share"
    assert (share / "greeting").samefile(share / os.fsdecode(b"twin-\xff"))
    assert stat.S_IMODE((share / "greeting").stat().st_mode) == 0o755
    assert os.readlink(share / "link") == "/etc/é"
    assert (share / "whiteout").is_char_device()
    assert os.getxattr(share / "opaque", "user.overlay.opaque") == b"y"
    assert {path.lstat().st_uid for path in restored.rglob("*")} == {user.uid}


def test_root_works_on_a_users_folder_as_that_user(restored, root, user):
    file = root.folder() / "backup.tar"
    assert root.berth("backup", file, env=state_of(restored)).returncode == 0
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    refused = root.berth("restore", file, env=state_of(restored))
    assert refused.returncode == 1 and "--replace" in refused.stderr

    assert root.berth("restore", "--replace", file, env=state_of(restored)).returncode == 0
    assert {path.lstat().st_uid for path in restored.rglob("*")} == {user.uid}
    assert len(list(restored.glob("replaced-*/data/records.db"))) == 1

    roots = root.folder()
    assert root.berth("restore", file, env=state_of(roots)).returncode == 0
    layer = roots / "templates/layers" / LAYER
    assert [(layer / path).stat().st_uid for path in ("usr", "home/user/.local")] == [0, 1000]
    with quick_service(root, state=roots) as service:
        assert Session(service, "kept").get("data.bin") == DATA
        assert "another service" in service.berth("restore", "--replace", file).stderr


def test_root_restores_into_a_users_empty_folder_as_that_user(backup, root, user):
    state = user.folder()
    assert root.berth("restore", "-", stdin=backup[0], env=state_of(state)).returncode == 0
    assert {path.lstat().st_uid for path in state.rglob("*")} == {user.uid}
    assert (state / "key").stat().st_gid != 0


def test_a_folder_of_roots_that_is_named_service_json_does_not_keep_root(backup, root, user):
    state = user.folder()
    assert user.berth("restore", "-", stdin=backup[0], env=state_of(state)).returncode == 0
    (state / "service.json").unlink()
    (state / "service.json").mkdir()
    shutil.rmtree(state / "templates")
    (state / "key").unlink()
    (state / "key").write_text("for root alone")
    (state / "key").chmod(0o600)
    done = root.berth("backup", root.folder() / "backup.tar", env=state_of(state))
    assert done.returncode == 1 and "Permission denied" in done.stderr


def test_the_user_cannot_look_into_roots_command(restored, root):
    """It still has root's terminal, environment and files."""
    with root.spawn(
        "restore", "--replace", "-", env=state_of(restored), stdin=subprocess.PIPE
    ) as run:
        wait_for((restored / "restoring").exists)
        assert os.stat(f"/proc/{run.pid}/environ").st_uid == 0


def test_a_users_set_uid_file_does_not_become_roots(backup, root, user):
    state, file, roots = user.folder(), root.folder() / "backup.tar", root.folder()
    assert user.berth("restore", "-", stdin=backup[0], env=state_of(state)).returncode == 0
    greeting = f"templates/layers/{LAYER}/usr/local/share/greeting"
    (state / greeting).chmod(0o6755)
    assert root.berth("backup", file, env=state_of(state)).returncode == 0
    assert root.berth("restore", file, env=state_of(roots)).returncode == 0
    assert stat.S_IMODE((roots / greeting).stat().st_mode) == 0o755


def test_blobs_whose_records_are_elsewhere_are_never_deleted_by_a_restore(backup, user):
    state = user.folder()
    assert user.berth("restore", "-", stdin=backup[0], env=state_of(state)).returncode == 0
    for path in ("key", "data/records.db", "templates/names/mine"):
        (state / path).unlink()
    (state / "data/blobs/only-here").write_text("precious")

    refused = user.berth("restore", "-", stdin=backup[0], env=state_of(state))
    assert refused.returncode == 1 and "--replace" in refused.stderr
    no_records = tar_of("berth-backup-1", "end")
    assert user.berth("restore", "-", stdin=no_records, env=state_of(state)).returncode == 0
    done = user.berth("restore", "--replace", "-", stdin=backup[0], env=state_of(state))
    assert done.returncode == 0
    assert len(list(state.glob("replaced-*/data/blobs/only-here"))) == 1


def tar_of(*names):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name in names:
            archive.addfile(tarfile.TarInfo(name))
    return out.getvalue()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda whole: whole[: len(whole) // 2], "runcated"),
        (lambda _: b"", "not made by"),
        (lambda _: tar_of("notes.txt"), "not made by"),
        (lambda _: tar_of("berth-backup-2"), "its format is berth-backup-2"),
        (lambda _: tar_of("berth-backup-1", "key"), "cut short"),
        (lambda _: tar_of("berth-backup-1", "service.json", "end"), "no place"),
        (lambda _: tar_of("berth-backup-1", "data/../../key", "end"), "'..'"),
    ],
)
def test_a_bad_backup_changes_nothing(backup, user, spoil, message):
    state = user.folder()
    (state / "key").write_text("mine")
    done = user.berth("restore", "--replace", "-", stdin=spoil(backup[0]), env=state_of(state))
    assert done.returncode == 1 and message in done.stderr
    assert sorted(os.listdir(state)) == ["data", "key", "service.json"]
    assert (state / "key").read_text() == "mine"


def test_a_backup_that_lacks_a_blob_does_not_replace_the_last(backup, user):
    state, file = user.folder(), user.folder() / "backup.tar"
    assert user.berth("restore", "-", stdin=backup[0], env=state_of(state)).returncode == 0
    max(Store(state).blobs().values(), key=lambda path: path.stat().st_size).unlink()
    file.write_text("the last")
    done = user.berth("backup", file, env=state_of(state))
    assert done.returncode == 1 and "lacks 1 blob" in done.stderr
    assert file.read_text() == "the last"
    (partial,) = file.parent.glob("*.partial-*")
    assert partial.name in done.stderr


def test_postgres_and_an_object_store_are_copied_under_the_lock(user, postgres, object_store):
    settings = {**postgres.settings(), **object_store.settings()}
    bucket = f"/{object_store.bucket}/"
    client = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    page = (ROOT / "docs/backup.md").read_text()
    (lock,) = re.findall(r"^SELECT pg_advisory_lock.*\n", page, re.MULTILINE)
    with (
        quick_service(user, **settings) as service,
        subprocess.Popen([postgres.programs / "psql", "-XqAt", postgres.url], **client) as psql,
    ):
        Session(service, "kept").put("data.bin", DATA)
        print(lock, file=psql.stdin, flush=True)
        psql.stdout.readline()
        dump = subprocess.check_output([postgres.programs / "pg_dump", "-Fc", postgres.url])
        Session(service, "kept").delete()
        wait_for(lambda: postgres.query("SELECT count(*) FROM chunks") == [("0",)], "collection")
        objects = {k: object_store.request("GET", bucket + k)[1] for k in object_store.keys()}  # noqa: SIM118
        psql.stdin.close()
        wait_for(lambda: len(object_store.keys()) == 1, "all but the mark to go")

    restore = [postgres.programs / "pg_restore", "--no-owner", "-d", postgres.fresh().url]
    subprocess.run(restore, input=dump, check=True)
    for key, body in objects.items():
        assert object_store.request("PUT", bucket + key, body=body)[0] == 200
    with quick_service(user, **{**settings, **postgres.settings()}) as service:
        assert Session(service, "kept").get("data.bin") == DATA
