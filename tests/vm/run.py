"""Runs tests in a virtual machine that has Debian's kernel, systemd, and only cgroup v2.

usage: run.py BUILD [pytest's arguments]

With no arguments, it runs a selection of SUITE. With any, they choose from all of it.
BERTH_VM_KERNEL names the kernel's package. The machine has no network device, and what it writes
is thrown away. Its console is kept in build/vm/console.log.
"""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CACHE = ROOT / "build/vm"
LONGEST_SECONDS = 4 * 3600

PACKAGES = """
    systemd-sysv dbus libpam-systemd kmod adduser ca-certificates sudo procps iproute2
    python3-pytest python3-hypothesis python3-ipython python3-cloudpickle python3-pip
"""
SUITE = """
    tests/vm tests/e2e/test_limits.py tests/e2e/test_hosts.py tests/e2e/test_lifecycle.py
    tests/e2e/test_isolation.py tests/e2e/test_isolation_files.py
    tests/e2e/test_isolation_processes.py tests/e2e/test_sessions.py tests/e2e/test_snapshots.py
"""
# Emulation is slow, so by default these are left out. Each is an expression for pytest's -k.
LEFT_OUT = [
    "test_hosts.py or test_lifecycle.py",
    # Each account keeps a kernel and a command, which for root is one under sudo.
    "test_isolation and (root-bash or user-sudo)",
    "test_sessions.py and not (park or suspen or storing or resume)",
    "test_a_tree_comes_back or test_a_tree_of_many_pages",
]
SELECTION = ["-k", " and ".join(f"not ({expression})" for expression in LEFT_OUT)]


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(program):
    """The packages of the libraries that it links to. Their names differ between releases."""
    names = re.findall(r"NEEDED +(\S+)", output("objdump", "-p", program))
    owners = output("dpkg-query", "-S", *(f"*/lib/x86_64-linux-gnu/{name}" for name in names))
    return set(re.findall(r"^([^: ]+):", owners, re.MULTILINE))


def root_image(build):
    packages = sorted({*PACKAGES.split(), *libraries_of(build / "berth")})
    recipe = (HERE / "make-root.sh").read_text() + " ".join(packages)
    image = CACHE / f"root-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}.img"
    if not image.exists():
        print(f"Making {image} with mmdebstrap", flush=True)
        for old in CACHE.glob("root-*.img"):
            old.unlink()
        subprocess.run([HERE / "make-root.sh", image, *packages], check=True)
    return image


def kernel_folder():
    package = os.environ.get("BERTH_VM_KERNEL", "linux-image-cloud-amd64")
    # A metapackage depends on the current one.
    real = re.search(r"Depends: (linux-image-\S+)", output("apt-cache", "depends", package))
    folder = CACHE / (real[1] if real else package)
    if not folder.exists():
        print(f"Unpacking {folder.name} into {CACHE}", flush=True)
        subprocess.run([HERE / "make-kernel.sh", folder, folder.name], check=True)
    return folder


def tests_image(build, arguments, work):
    """The tests, what they test, and the command that runs them."""
    tree = work / "tree"
    for name in ("tests", "src"):
        ignore = shutil.ignore_patterns("node_modules", "__pycache__")
        shutil.copytree(ROOT / name, tree / name, ignore=ignore)
    shutil.copy(ROOT / "pyproject.toml", tree)
    (tree / "build").mkdir()
    for name in ("berth", "berth.deb"):
        shutil.copy(build / name, tree / "build")

    patience = os.environ.get("BERTH_PATIENCE", "300")
    command = ["env", f"BERTH_PATIENCE={patience}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
    command += [
        "/usr/bin/python3",
        "-um",
        "pytest",
        "--color=no",
        "-o",
        f"testpaths={' '.join(SUITE.split())}",
    ]
    (tree / "command").write_text(shlex.join([*command, *(arguments or SELECTION)]))
    output("/sbin/mke2fs", "-q", "-t", "ext4", "-d", tree, work / "tests.img", "1G")
    return work / "tests.img"


def processor():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    if flags & {"vmx", "svm"} and os.access("/dev/kvm", os.R_OK | os.W_OK):
        return ["-accel", "kvm", "-cpu", "host"]
    # The machine's clock counts instructions, so a slow or busy host trips none of its timeouts.
    return ["-accel", "tcg", "-icount", "shift=1"]


def boot(kernel, disks, status):
    command = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-nic", "none"]
    command += [*processor(), "-smp", "1", "-m", "3G", "-no-reboot", "-device", "nvme,serial=berth"]
    for number, disk in enumerate(disks, 1):
        path = str(disk).replace(",", ",,")
        command += ["-drive", f"file={path},format=raw,if=none,snapshot=on,id=disk{number}"]
        command += ["-device", f"nvme-ns,drive=disk{number},nsid={number}"]
    for port in (f"file:{CACHE}/console.log", "stdio", f"file:{status}"):
        command += ["-serial", port]
    first = "/bin/mount -t ext4 /dev/nvme0n2 /mnt && exec /mnt/tests/vm/init.sh"
    options = "console=ttyS0 quiet panic=-1 root=/dev/nvme0n1 rootwait rw devtmpfs.mount=1"
    options += " mitigations=off"  # of the processor's faults. They are very slow to emulate.
    command += ["-kernel", kernel, "-append", f'{options} init=/bin/sh -- -c "{first}"']
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=LONGEST_SECONDS)


def main(build, *arguments):
    if os.uname().machine != "x86_64":
        sys.exit("These tests need an x86-64 host: the machine runs the host's build.")
    CACHE.mkdir(parents=True, exist_ok=True)
    kernel, root = kernel_folder(), root_image(Path(build))
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        work = Path(folder)
        disks = [root, tests_image(Path(build), arguments, work), kernel / "modules.img"]
        boot(kernel / "vmlinuz", disks, work / "status")
        status = (work / "status").read_text().strip()
    if not status.isdigit():
        print(f"The machine stopped before the tests ended. See {CACHE}/console.log.")
        print("tests: 0 passed, 1 failed")
        return 1
    return int(status)


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except subprocess.SubprocessError as error:
        sys.exit(f"{error}\ntests: 0 passed, 1 failed")
