"""Putting templates into a state folder directly, in the format of src/template/template.h."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path


def own(account, top):
    """An ordinary user's templates are all that user's."""
    if account.uid != os.geteuid():
        subprocess.run(["chown", "-hR", f"{account.uid}:{account.uid}", top], check=True)


def layer(service, files=(), fill=None):
    """Makes a layer and returns its id. A value of `files` is a text, or a Path for a link."""
    top = service.state / "templates/layers" / secrets.token_hex(16)
    (top / "usr").mkdir(parents=True)
    if fill:
        fill(top)
    for name, value in dict(files).items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(value, Path):
            (top / name).symlink_to(value)
        else:
            (top / name).write_text(value)
    own(service.account, top)
    return top.name


def plant(service, name, layers, over_host=True, **fields):
    description = {"format": 1, "revision": secrets.token_hex(16), "over_host": over_host}
    draft = service.state / "templates/draft"
    draft.write_text(json.dumps({**description, "layers": layers, "env": [], **fields}))
    draft.rename(service.state / "templates/names" / name)


def uproot(service, name):
    (service.state / "templates/names" / name).unlink()


def make_default(service, name):
    (service.state / "templates/default").write_text(name + "\n")


def copy_file(source, target):
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def copy_libraries(top, *programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False)
    for path in set(re.findall(r"\s(/\S+) \(0x", listing.stdout)):
        copy_file(path, top / path[1:])


def python_root(top):
    """Adds this machine's Python, where the official images have theirs, and the kernel's needs,
    where pip puts them without root."""
    script = "import sys, IPython.core.interactiveshell, cloudpickle\n"
    script += "tops = (sys.modules.get(name.partition('.')[0]) for name in sys.modules)\n"
    script += "print(*(getattr(top, '__file__', '') for top in tops))"
    loaded = subprocess.run(
        [sys.executable, "-Ic", script], capture_output=True, text=True, check=True
    )
    library = Path(sysconfig.get_path("stdlib"))
    home = top / "usr/local/lib" / library.name
    packages = top / "home/user/.local/lib" / library.name / "site-packages"
    shutil.copytree(library, home, ignore=shutil.ignore_patterns("test", "config-*", "site*ize.py"))
    for path in {Path(name) for name in loaded.stdout.split() if "-packages/" in name}:
        if path.name == "__init__.py":
            shutil.copytree(path.parent, packages / path.parent.name)
        else:
            copy_file(path, packages / path.name)
    copy_file(sys.executable, top / "usr/local/bin/python3")
    copy_libraries(top, sys.executable, *home.glob("lib-dynload/*.so"))


def small_root(top, guest):
    """An image whose bash is not in /bin. A sanitized guest needs its libraries there too."""
    programs = [shutil.which(name, path="/usr/bin") for name in ("bash", "cat", "id", "ls", "grep")]
    for program in programs:
        copy_file(program, top / "tools" / Path(program).name)
    copy_libraries(top, *programs, guest)
