"""The flags that docs/install.md gives for the single container, under podman and runc."""

import re
import subprocess
from pathlib import Path

from systems import PANDAS, output_of

from harness import ROOT, wait_for


def test_the_documented_flags_run_a_session(installed, tmp_path):
    page = (ROOT / "docs/install.md").read_text().replace("deploy/", f"{ROOT}/deploy/")
    flags = re.findall(r"--(?:security-opt|cap-drop|memory|pids-limit)=\S+", page)
    assert f"--security-opt=seccomp={ROOT}/deploy/seccomp.json" in flags
    podman = ["podman", f"--root={tmp_path}/root", f"--runroot=/run/berth-test-{tmp_path.name}"]
    podman += ["--storage-driver=vfs"]  # The default one leaves a mount behind.
    podman += ["--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]
    if Path("/sys/fs/cgroup/cgroup.controllers").exists():
        beneath_ours = ["--cgroups=split"]
    else:
        beneath_ours = ["--cgroups=no-conmon", "--cgroup-parent=."]
    command = ["unshare", "--mount", *podman, "run", "--rm", "--name=berth", *flags]
    command += [*beneath_ours, "--network=none"]
    command += ["--ulimit=nofile=4096", "--ulimit=nproc=4096"]  # Its own may be above ours.
    command += ["--user=10001:10001", "--env=SANDBOX_STATE_DIR=/tmp/state"]
    command += ["--rootfs", f"{installed.root}:O", "berth", "serve"]

    log = tmp_path / "log"
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as service:
        try:
            wait_for(lambda: "listening on" in log.read_text() or service.poll() is not None)
            assert service.poll() is None, log.read_text()
            run = [*podman, "exec", "berth", "berth", "run", "-s", "one"]
            assert output_of([*run, "-c", PANDAS]) == "6\n"
            assert output_of([*run, "-l", "javascript", "-c", "console.log(2)"]) == "2\n"
        finally:
            service.terminate()
    assert service.returncode == 0, log.read_text()
