"""Past the limits on plugins and templates."""

import json
import resource
import subprocess
import tarfile
import zlib

import pytest

from conversations import sql
from harness import PATIENCE, has_address_sanitizer, wait_for
from images import (
    PACKERS,
    Layout,
    Store,
    configuration,
    entry,
    oci_archive,
    symlink,
    tar,
    write_wheel,
)
from jails import Process
from planting import layer, plant
from running import quick_service, refusal

KIB, MIB = 1 << 10, 1 << 20
SCHEMA = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"
ONE = tar(entry("one", b"1"))


def skill(name="a", body="Do it.", **fields):
    head = {"name": name, "description": "Does it.", **fields}
    lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in head.items())
    return f"---\n{lines}---\n{body}\n"


def manifest(name="p", **fields):
    return json.dumps({"$schema": SCHEMA, "name": name, **fields})


@pytest.fixture(scope="module")
def service(user):
    with quick_service(user) as running:
        yield running


def publish(service, files):
    files = [{"path": path, "text": text} for path, text in files.items()]
    return service.request("POST", "/v1/plugins", {"files": files})


PACKAGES = {
    "255 bytes": {"SKILL.md": skill(), "d/" + "f" * 254: ""},
    "200 skills": {
        "plugin.json": manifest(),
        **{f"skills/s{n}/SKILL.md": skill(f"s{n}") for n in range(201)},
    },
    "64 KiB": {"plugin.json": manifest(description="x" * 64 * KIB), "skills/a/SKILL.md": skill()},
    "1 to 64": {"plugin.json": manifest("p" * 65), "skills/a/SKILL.md": skill()},
    "64": {"SKILL.md": skill("a" * 65)},
    "256 KiB": {"SKILL.md": skill(body="x" * 256 * KIB)},
    "32 KiB": {"SKILL.md": skill(note="x" * 32 * KIB)},
    "4096 characters": {"SKILL.md": skill(description="x" * 4097)},
    "32 arguments": {"SKILL.md": skill(arguments=[f"a{n}" for n in range(33)])},
    "1024 bytes": {"SKILL.md": skill(arguments=[{"name": "a", "description": "x" * 1025}])},
    "100 tools": {"SKILL.md": skill(**{"allowed-tools": [f"up__t{n}" for n in range(101)]})},
    "128 bytes": {"SKILL.md": skill(**{"allowed-tools": ["up__" + "t" * 125]})},
}


@pytest.mark.parametrize("words", PACKAGES)
def test_a_package_past_a_limit_is_not_stored(service, words):
    before = service.request("GET", "/v1/plugins").json
    response = publish(service, PACKAGES[words])
    assert response.status in (400, 413) and words in response.json["error"]["message"]
    assert service.request("GET", "/v1/plugins").json == before


def test_an_archive_with_too_many_links_or_entries_is_refused(user, service):
    links = user.folder() / "links.tar"
    files = entry("SKILL.md", skill().encode()), *(symlink(f"l{n}", "SKILL.md") for n in range(201))
    links.write_bytes(tar(*files))
    assert "more than 200 links" in service.berth("plugin", "add", links).stderr
    entries = user.folder() / "entries.tar"
    entries.write_bytes(tarfile.TarInfo(".git/object").tobuf() * 50_001)
    assert "more than 50000 entries" in service.berth("plugin", "add", entries).stderr
    assert sql(service, "SELECT * FROM plugin_revisions") == []


def test_a_plugin_past_the_two_hundredth_is_refused_until_one_is_removed(service):
    for n in range(200):
        assert publish(service, {"SKILL.md": skill(f"s{n}")}).status == 201
    assert "200 plugins" in refusal(publish(service, {"SKILL.md": skill()}), 413, "too_large")
    service.request("DELETE", "/v1/plugins/s0")
    assert publish(service, {"SKILL.md": skill()}).status == 201


def large_index():
    layout = Layout()
    return layout.archive({**layout.image(ONE), "note": "x" * 4 * MIB})


def greedy_layer():
    """Its xz header asks for a dictionary of 2 GiB."""
    packed = bytearray(PACKERS["xz"](ONE))
    packed[16] = 38
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")
    layout = Layout()
    image = {"config": layout.blob(configuration([ONE])), "layers": [layout.blob(bytes(packed))]}
    return layout.archive(layout.blob(image))


IMPORTS = {
    "allocate memory": (["t"], greedy_layer),
    "10000 files": (["t"], lambda: tarfile.TarInfo("file").tobuf() * 10_001),
    "4 MiB": (["t"], large_index),
    "128 variables": (["t"], lambda: oci_archive(ONE, Env=[f"V{n}=" for n in range(129)])),
    "4095 bytes": (["t"], lambda: oci_archive(tar(entry(("n" * 250 + "/") * 17 + "f")))),
    "48": (["t" * 49], lambda: oci_archive(ONE)),
    "511": (["t", "--preload=" + "m" * 512], lambda: oci_archive(ONE)),
}


@pytest.mark.parametrize("words", IMPORTS)
def test_an_import_past_a_limit_leaves_nothing(user, words):
    if words == "allocate memory" and has_address_sanitizer():
        pytest.skip("AddressSanitizer cannot run under the unpacker's limit on memory")
    store = Store(user)
    arguments, archive = IMPORTS[words]
    assert words in store.refusal("import", *arguments, stdin=archive())
    store.imported(oci_archive(ONE))


def test_an_unpacker_that_runs_out_of_cpu_time_leaves_nothing(root):
    """Its hour is cut short from outside, while it waits for the archive."""
    store = Store(root)
    options = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    env = {"SANDBOX_STATE_DIR": store.state}
    with root.spawn("template", "import", "t", env=env, **options) as command:
        unpacker = wait_for(Process.of(command.pid).children, "the unpacker")[0].pid
        wait_for(lambda: resource.prlimit(unpacker, resource.RLIMIT_CPU) == (3600, 3600))
        resource.prlimit(unpacker, resource.RLIMIT_CPU, (0, 0))
        work = oci_archive(*[tar(entry("zeros", bytes(MIB)))] * 256)
        message = command.communicate(work, PATIENCE)[1].decode()
    assert command.returncode == 1 and "3600 seconds of CPU" in message
    assert store.contents() == []


def test_a_ninth_layer_is_refused(user, service):
    store = Store(user, service.state)
    store.imported(oci_archive(ONE))
    plant(service, "deep", [layer(service) for _ in range(8)])
    wheels = write_wheel(user.folder(), "more", "").parent
    (wheels / "list").write_text("more\n")
    options = "--from=deep", f"--wheels={wheels}", "-r", wheels / "list"
    assert "8 layers" in store.refusal("create", "deeper", *options)
    assert service.output("echo alive", "bash", template="deep") == "alive\n"
