"""What the store holds: only what changed, shared within an owner, and collected when let go."""

import hashlib
import random
import re
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

from harness import KEY, PATIENCE, wait_for
from jails import MIB
from running import quick_service
from storage import Session, Store


@pytest.fixture
def service(admin):
    with quick_service(admin, SANDBOX_MAX_CONCURRENT_PER_MEMBER=8) as running:
        yield running


@pytest.fixture
def store(service):
    return Store(service.state)


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def digest(data):
    return hashlib.sha256(data).digest()


def added_by(store, action):
    """The sizes of the chunks that the action adds."""
    before = store.chunks()
    action()
    return sorted(size for name, size in store.chunks().items() if name not in before)


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_commit_stores_only_the_chunk_and_the_page_that_changed(service, store, is_restored):
    session = Session(service)
    session.output("mkdir d; for n in $(seq 1000); do echo $n >d/$n; done")
    session.put("large", noise(MIB) + bytes(8192) + noise(2 * MIB, 1) + bytes(MIB))
    blobs = {name: path.stat().st_ino for name, path in store.blobs().items()}
    if is_restored:
        session.store()
    assert added_by(store, lambda: session.output("cat large d/* >/dev/null")) == []
    page, chunk = added_by(store, lambda: session.output("echo x 1<>large"))
    assert chunk == MIB and page < MIB / 8
    chunk, page = added_by(store, lambda: session.output("echo changed >d/500"))
    assert chunk == len("changed\n") and page < MIB / 8
    assert max(added_by(store, lambda: session.output("mv large moved; cp moved copy"))) < MIB / 8
    store.await_collection()
    rewritten = [n for n, path in store.blobs().items() if path.stat().st_ino != blobs.get(n)]
    assert not blobs.keys() & rewritten


def test_chunks_are_shared_within_an_owner_and_never_between_owners(service, store):
    data = noise(100000)
    first, second, other = Session(service), Session(service), Session(service, member="other")
    first.put("a", data)
    second.put("b", data)
    assert len(store.blobs()) == 1
    other.put("a", data)
    assert len(store.blobs()) == 2
    first.delete()
    other.delete()
    store.await_collection()
    assert second.get("b") == data and len(store.blobs()) == 1


def test_a_manifest_cannot_name_another_owners_chunks(service, store):
    victim, other = Session(service), Session(service, member="other")
    victim.put("secret", b"secret")
    other.put("own", b"own")
    copy = """UPDATE sandboxes SET manifest = (SELECT manifest FROM sandboxes WHERE id = ?)
        WHERE id = ?"""
    store.sql(copy, victim.view["sandbox_id"], other.view["sandbox_id"])
    response = other.request("GET", "/files/secret")
    assert response.status == 500 and b"it has no record" in response.body


def test_a_blob_is_a_zstd_frame_whose_name_is_random(admin):
    names = []
    for _ in range(2):
        with quick_service(admin) as service:
            Session(service, "same").put("same", b"same" * 100000)
            (path,) = Store(service.state).blobs().values()
            assert path.read_bytes().startswith(b"\x28\xb5\x2f\xfd") and path.stat().st_size < 1000
            assert re.fullmatch("[0-9a-f]{32}", path.name) and path.parent.name == path.name[:2]
            names.append(path.name)
    assert names[0] != names[1]


def test_a_fork_copies_no_data_and_goes_its_own_way(service, store):
    source = Session(service)
    source.put("large", noise(2 * MIB))
    source.output("x = [1]", "python")
    store.await_collection()
    before = store.chunks(), store.blobs()
    copy = source.fork()
    assert (store.chunks(), store.blobs()) == before
    assert copy.view["sandbox_id"] != source.view["sandbox_id"]
    source.output("x.append(2); open('large', 'w').close()", "python")
    assert copy.output("x.append(3); print(x)", "python") == "[1, 3]\n"
    assert source.output("print(x)", "python") == "[1, 2]\n"
    source.delete()
    store.await_collection()
    assert copy.get("large") == noise(2 * MIB)


@contextmanager
def slow_download(session, path):
    """A response that has begun. Its small window keeps the service from getting far ahead."""
    with closing(HTTPConnection("127.0.0.1", session.service.port)) as connection:
        connection.sock = socket.socket()
        connection.sock.settimeout(PATIENCE)
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        connection.sock.connect(("127.0.0.1", session.service.port))
        headers = {"Authorization": f"Bearer {KEY}", "Berth-Member": session.member}
        connection.request("GET", f"/v1/sessions/{session.name}/files/{path}", None, headers)
        with connection.getresponse() as response:
            assert response.status == 200
            yield response


def await_a_pass(service, store):
    witness = Session(service)
    witness.put("witness", witness.name.encode())
    witness.delete()
    wait_for(lambda: digest(witness.name.encode()) not in store.chunks(), "collection")


@pytest.mark.parametrize("how", ["overwritten", "deleted"])
def test_a_slow_download_is_whole_though_its_file_is(service, store, how):
    session, data = Session(service), noise(16 * MIB)
    session.put("large", data)
    with slow_download(session, "large") as response:
        if how == "deleted":
            session.delete()
        else:
            session.put("large", b"")
        await_a_pass(service, store)
        assert digest(response.read()) == digest(data)
    store.await_collection()
    assert store.blobs() == {}


def test_downloads_that_overlap_without_end_do_not_hold_up_collection(service, store):
    session = Session(service)
    session.put("large", noise(16 * MIB))
    session.put("old", b"let go")
    with slow_download(session, "large") as first:
        session.put("old", b"")
        with slow_download(session, "large"):
            first.read()
            wait_for(lambda: digest(b"let go") not in store.chunks(), "collection")


def test_collection_beside_commits_forks_and_deletes_harms_nothing_and_keeps_up(service, store):
    # So few that each is let go by one session just as another takes it up.
    contents = [noise(size, seed) for size in (100, 40000) for seed in range(3)]
    done = threading.Event()

    def churn(seed):
        chance, session = random.Random(seed), Session(service)
        while not done.is_set():
            data = chance.choice(contents)
            session.put("f", data)
            if chance.random() < 0.3:
                old, session = session, session.fork()
                old.delete()
            assert session.get("f") == data
            restored = session.output("sha256sum <f")
            assert restored.startswith(digest(data).hex())
        session.delete()

    with ThreadPoolExecutor() as threads:
        futures = [threads.submit(churn, seed) for seed in range(3)]
        try:
            for _ in range(4):
                await_a_pass(service, store)
        finally:
            done.set()
        for future in futures:
            future.result()
    store.await_empty()


def test_a_copy_of_a_stopped_services_folder_is_a_backup(admin):
    with quick_service(admin) as service:
        Session(service, "kept").put("f", noise(MIB))
    copy = admin.folder()
    shutil.copytree(service.state, copy, dirs_exist_ok=True)
    with quick_service(admin, state=copy) as service:
        assert Session(service, "kept").output("sha256sum <f").startswith(digest(noise(MIB)).hex())
