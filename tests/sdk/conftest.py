import os
import shutil
import subprocess

import pytest

from sdk_node import HERE


@pytest.fixture(scope="module")
def enter_network():
    """A wrapper that runs a command in a network namespace with only loopback."""
    command = [HERE / "loopback-only.sh", "sh", "-c", "echo ready; exec cat"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, text=True) as holder:
        assert holder.stdout.readline() == "ready\n", holder.stderr.read()
        user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        yield [shutil.which("nsenter"), f"--target={holder.pid}", "--net", *user]
