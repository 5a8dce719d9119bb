"""Image archives, wheels and a state folder, for the tests of `berth template`."""

import bz2
import functools
import gzip
import hashlib
import io
import json
import lzma
import platform
import subprocess
import tarfile
import zipfile

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
MTIME = 1_600_000_000
PACKERS = {
    "plain": lambda data: data,
    "gzip": lambda data: gzip.compress(data, 1),
    "zstd": lambda data: subprocess.check_output(["zstd", "-q"], input=data),
    "bzip2": bz2.compress,
    "xz": functools.partial(lzma.compress, preset=0),
}


def entry(name, data=b"", kind=tarfile.REGTYPE, mode=0o644, **fields):
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.size, info.mtime = kind, mode, len(data), MTIME
    for field, value in fields.items():
        setattr(info, field, value)
    return info, data


def folder(name, mode=0o755, **fields):
    return entry(name, kind=tarfile.DIRTYPE, mode=mode, **fields)


def symlink(name, target):
    return entry(name, kind=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return entry(name, kind=tarfile.LNKTYPE, linkname=str(target))


def tar(*entries):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def configuration(layers, architecture=ARCHITECTURE, **config):
    rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    document = {"os": "linux", "architecture": architecture, "rootfs": rootfs, "config": config}
    return json.dumps(document).encode()


class Layout:
    """An OCI archive in the making. Its methods return descriptors."""

    def __init__(self):
        self.blobs = {}

    def blob(self, data):
        data = json.dumps(data).encode() if isinstance(data, dict) else data
        self.blobs[digest(data)] = data
        return {"digest": digest(data), "size": len(data)}

    def image(self, *layers, tag=None, packer="gzip", **config):
        manifest = {
            "config": self.blob(configuration(layers, **config)),
            "layers": [self.blob(PACKERS[packer](layer)) for layer in layers],
        }
        annotations = {"io.containerd.image.name": tag} if tag else {}
        return {**self.blob(manifest), "annotations": annotations}

    def archive(self, *manifests):
        blobs = (entry("blobs/" + name.replace(":", "/"), b) for name, b in self.blobs.items())
        return tar(*blobs, entry("index.json", json.dumps({"manifests": manifests}).encode()))


def oci_archive(*layers, **options):
    layout = Layout()
    return layout.archive(layout.image(*layers, **options))


def old_docker_archive(*layers, **config):
    """As Docker wrote them before version 25: a repeated layer is a link to the first."""
    entries = []
    for i, layer in enumerate(layers):
        first = layers.index(layer)
        name = f"{i}/layer.tar"
        entries.append(entry(name, layer) if first == i else symlink(name, f"../{first}/layer.tar"))
    document = configuration(layers, **config)
    name = digest(document).removeprefix("sha256:") + ".json"
    manifest = [{"Config": name, "RepoTags": None, "Layers": [info.name for info, _ in entries]}]
    return tar(
        *entries, entry(name, document), entry("manifest.json", json.dumps(manifest).encode())
    )


def write_wheel(where, name, code):
    path = where / f"{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}.py", code)
        about = f"{name}-1.0.dist-info"
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{about}/RECORD", "")
    return path


class Store:
    """The templates of a state folder, through the commands."""

    def __init__(self, account, state=None):
        self.account = account
        self.state = state or account.folder()
        self.layers = self.state / "templates/layers"

    def berth(self, *args, env=None, **options):
        env = {"SANDBOX_STATE_DIR": self.state, **(env or {})}
        return self.account.berth(*args, env=env, **options)

    def do(self, *args, **options):
        result = self.berth("template", *args, **options)
        assert result.returncode == 0, result.stderr
        return result

    def refusal(self, *args, **options):
        """The message of a command that must fail and leave nothing."""
        before = self.contents()
        result = self.berth("template", *args, **options)
        assert result.returncode == 1, result.stderr
        assert self.contents() == before
        return result.stderr

    def contents(self):
        return sorted(self.state.glob("templates/*/*"))

    def show(self, name):
        return json.loads(self.do("show", name, "--json").stdout)

    def imported(self, archive, *args):
        """The tree that an archive becomes."""
        result = self.do("import", "t", "--json", *args, stdin=archive)
        return self.layers / json.loads(result.stdout)["layers"][0]


def names_in(tree):
    return sorted(str(path.relative_to(tree)) for path in tree.rglob("*"))
