"""A guest in a container like a restricted pod's, and a client for it or for a jail's guest."""

import hashlib
import json
import os
import shutil
import signal
import struct
import subprocess
import tempfile
from pathlib import Path

from harness import BUILD, PATIENCE, ROOT, assert_no_sanitizer_report, require, wait_for

PORT = 49900
CLIENT = BUILD / "tests/e2e/guest_client"
REF_BYTES = 36

# As in wire/messages.h and wire/reset.h.
OPERATIONS = "run put get attach restore snapshot write read remove terminal usage process"
OPERATIONS += " filesystem context dial apply egress"
MESSAGES = "reset evidence done failed interrupt stdout stderr cut result notice file data end"
MESSAGES += " manifest chunks summary want path listing resize event"
NAMES = dict(enumerate(OPERATIONS.split(), 16)) | dict(enumerate(MESSAGES.split(), 62))
NUMBERS = {name: number for number, name in NAMES.items()}


class Refused(Exception):
    pass


class Guest:
    """One channel. `notices` collects every notice that came over it."""

    def __init__(self, *command, env=None):
        self.notices = []
        self.client = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
        )
        try:
            self.read()
        except Refused:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self.client.returncode is None:
            self.client.communicate(timeout=PATIENCE)

    def read(self):
        number, length = struct.unpack("<BI", self.client.stdout.read(5))
        data = self.client.stdout.read(length)
        if not number:
            raise Refused(data.decode())
        return NAMES[number], data

    def send(self, name, data=b""):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.client.stdin.write(struct.pack("<BI", NUMBERS.get(name, 0), len(data)) + data)
        self.client.stdin.flush()

    def receive(self):
        while True:
            self.send(None)
            name, data = self.read()
            if name == "failed":
                raise Refused(json.loads(data)["message"])
            if name != "notice":
                return name, data
            self.notices.append(data.decode())

    def finish(self):
        """Returns the DONE, with all the bytes that came before it as `output`."""
        output = b""
        while (message := self.receive())[0] != "done":
            output += message[1] if message[0] in ("stdout", "stderr", "data") else b""
        return json.loads(message[1]) | {"output": output.decode()}

    def call(self, operation, **request):
        self.send(operation, request)
        return self.finish()

    def start(self, code, language):
        limits = {"timeout_ms": 50000, "output_bytes": 1 << 20, "result_bytes": 1 << 20}
        self.send("run", {"language": language, "code": code, "checkpoint_seconds": 50} | limits)

    def run(self, code, language="python"):
        self.start(code, language)
        return self.finish()

    def output(self, code, language="python"):
        done = self.run(code, language)
        assert done["status"] == "ok", done
        return done["output"]

    def snapshot(self):
        self.send("snapshot", {"epoch": 1, "max_bytes": 1 << 30, "seconds": 50})
        root, refs, _ = (self.receive()[1] for _ in range(3))
        self.send("want", refs)
        chunks = {ref: self.receive()[1] for ref in split(refs)}
        self.send("end")
        return root, chunks

    def restore(self, snapshot):
        root, chunks = snapshot
        self.call("attach", sandbox="one", epoch=1, generation=1)
        self.send("restore", {})
        self.send("manifest", root)
        for _ in ("pages", "files"):
            for ref in split(self.receive()[1]):
                self.send("data", chunks[ref])
        self.finish()


def split(refs):
    return [refs[at : at + REF_BYTES] for at in range(0, len(refs), REF_BYTES)]


def jail():
    settings = {"SANDBOX_ZYGOTE": "false", "SANDBOX_PYTHON_PRELOAD": "", "SANDBOX_WORKER_CPUS": "1"}
    return Guest(CLIENT, "jail", env=os.environ | settings)


def build_image(root):
    require(os.geteuid() == 0, "making a container needs root")
    subprocess.run([ROOT / "scripts/pod-files.sh", BUILD, root], check=True)
    for name in ("dev", "proc", "media", "sys", "mnt/one more", "etc/alternatives"):
        (root / name).mkdir(parents=True)
    for link in Path("/").iterdir():
        if link.is_symlink() and link.name.startswith(("bin", "sbin", "lib")):
            (root / link.name).symlink_to(link.readlink())
    for file in ("/etc/ld.so.cache", ROOT / "src/jail/skeleton/etc/passwd"):
        shutil.copy(file, root / "etc")
    root.chmod(0o755)
    return root


class Pod:
    """`before` is shell code that changes the container, run at its root."""

    def __init__(self, image, before="", preload=""):
        self.folder = tempfile.TemporaryDirectory()
        self.pid = None
        self.process = subprocess.Popen(
            [
                *("unshare", "--mount", "--pid", "--ipc", "--net", "--kill-child"),
                *(Path(__file__).with_name("container.sh"), image, self.folder.name),
                f"--verifier={hashlib.sha256(bytes(32)).hexdigest()}",
                *(f"--memory-bytes={1 << 30}", "--millicpus=1000", f"--disk-bytes={48 << 20}"),
                f"--preload={preload}",
            ],
            env={"PATH": "/usr/sbin:/usr/bin", "BEFORE": before, "KUBERNETES_PORT": "443"},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        wait_for(lambda: self.process.poll() is not None or self.listens(), "the door")
        if self.process.returncode is not None:
            raise Refused(self.stop())
        return self

    def __exit__(self, *_):
        assert_no_sanitizer_report(self.stop())

    def listens(self):
        proc = Path(f"/proc/{self.process.pid}")
        try:
            self.pid = int((proc / f"task/{self.process.pid}/children").read_text())
            return any(f":{PORT:04X} " in table.read_text() for table in proc.glob("net/tcp*"))
        except (OSError, ValueError):
            return False

    def stop(self):
        if self.process.poll() is None:
            os.kill(self.pid, signal.SIGKILL)
        errors = self.process.communicate(timeout=PATIENCE)[1]
        self.folder.cleanup()
        return errors

    def path(self, path):
        """As the node's root reaches it."""
        return Path(f"/proc/{self.pid}/root{path}")

    def dial(self, fence=1, how="pod"):
        return Guest("nsenter", f"--target={self.pid}", "--net", CLIENT, how, str(fence))

    def reset(self, fence=1):
        return self.dial(fence, "reset")
