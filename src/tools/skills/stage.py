"""Keeps a plugin's folder in a sandbox as it was published, and starts its scripts.

    ROOT DIGEST BUNDLE check
    ROOT DIGEST BUNDLE run FOLDER SCRIPT [ARG...]
    ROOT DIGEST BUNDLE syntax [FOLDER...]

BUNDLE is "" or a file as package.h describes it. The marker is the bundle's index, and the
digest, which comes from the service, is that index's hash; so a forged marker is found out.
"""

import fcntl
import hashlib
import os
import shutil
import signal
import stat
import sys
from typing import NamedTuple

MARKER = ".berth-digest"
NEEDS_BUNDLE = 10
REVISIONS_KEPT = 5
INDEX_MAX_BYTES = 1 << 20
INLINE_CODE_MAX_BYTES = 100 << 10
INTERPRETERS = {
    ".py": "python3",
    ".sh": "bash",
    ".bash": "bash",
    ".js": "node",
    ".mjs": "node",
    ".cjs": "node",
}


class Entry(NamedTuple):
    digest: str
    size: int
    mode: int


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read(path: str, limit: int) -> bytes | None:
    """None unless it is a regular file: opening a pipe would hang."""
    try:
        if stat.S_ISREG(os.lstat(path).st_mode):
            with open(path, "rb") as file:
                return file.read(limit)
    except OSError:
        pass
    return None


def parse(index: bytes) -> dict[str, Entry]:
    rows = (line.decode().split(" ", 3) for line in index.splitlines())
    return {path: Entry(digest, int(size), int(mode, 8)) for digest, size, mode, path in rows}


def matches(path: str, entry: Entry) -> bool:
    data = read(path, entry.size + 1)
    return (
        data is not None
        and sha256(data) == entry.digest
        and not (os.lstat(path).st_mode ^ entry.mode) & stat.S_IXUSR
    )


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def differences(root: str, digest: str) -> list[str]:
    index = read(f"{root}/{MARKER}", INDEX_MAX_BYTES)
    if os.path.islink(root) or index is None or sha256(index) != digest:
        return [f"{MARKER} was changed"]
    files = parse(index)
    folders = {path[:at] for path in files for at, char in enumerate(path) if char == "/"}
    found = [f"{path} was changed" for path in files if not matches(f"{root}/{path}", files[path])]
    for folder in ["", *sorted(folders)]:
        try:
            if os.path.islink(f"{root}/{folder}"):
                return [f"{folder} became a link"]
            for name in sorted(os.listdir(f"{root}/{folder}")):
                path = os.path.join(folder, name)
                if name == "__pycache__":
                    # Any import leaves one, but Python would trust what is in it over the source.
                    remove(f"{root}/{path}")
                elif path not in files and path not in folders and path != MARKER:
                    found.append(f"{path!a} was added")
        except OSError:
            found.append(f"{folder or '.'} was changed")
    return found


def write(path: str, data: bytes, mode: int) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "xb") as file:
        file.write(data)
    os.chmod(path, mode)


def unpack(bundle: bytes, root: str) -> None:
    index = bundle[: bundle.index(b"\n\n") + 1]
    at = len(index) + 1
    for path, entry in parse(index).items():
        write(f"{root}/{path}", bundle[at : at + entry.size], entry.mode)
        at += entry.size
    write(f"{root}/{MARKER}", index, 0o644)  # last, so that a part never passes for the whole


def drop_old_revisions(plugin: str) -> None:
    revisions = [entry for entry in os.scandir(plugin) if entry.name.startswith("r")]
    revisions.sort(key=lambda entry: entry.stat(follow_symlinks=False).st_mtime_ns)
    for entry in revisions[:-REVISIONS_KEPT]:
        shutil.rmtree(entry.path, ignore_errors=True)


def ensure(root: str, digest: str, bundle_path: str) -> None:
    bundle = b""
    if bundle_path:
        with open(bundle_path, "rb") as file:
            os.unlink(bundle_path)
            bundle = file.read()
    plugin = os.path.dirname(root)
    os.makedirs(plugin, exist_ok=True)
    # Steps of a turn may get here together. The lock ends with this program, or at its exec.
    fcntl.flock(os.open(plugin, os.O_RDONLY), fcntl.LOCK_EX)
    found = differences(root, digest)
    if not found:
        return
    if not bundle:
        sys.exit(NEEDS_BUNDLE)
    if os.path.lexists(root):
        # Not deleted: what was added may be somebody's work.
        aside = f"{plugin}/altered"
        remove(aside)
        os.rename(root, aside)
        what = ", ".join(found[:3]) + (", and more" if found[3:] else "")
        print(f"The plugin's files had been altered ({what}), so they were restored.", end=" ")
        print(f"The altered copy is in {aside}.", end="")
    unpack(bundle, root)
    if differences(root, digest):
        sys.exit("they were altered while they were being written")
    drop_old_revisions(plugin)


def interpreter(path: str) -> list[str] | None:
    """By the name before the #! line, which often names a path on the author's machine."""
    if known := INTERPRETERS.get(os.path.splitext(path)[1].lower()):
        return [known]
    head = (read(path, 256) or b"").removeprefix(b"\xef\xbb\xbf")
    if head.startswith(b"#!"):
        return os.fsdecode(head.splitlines()[0][2:]).strip().split(None, 1) or None
    return [] if head.startswith(b"\x7fELF") else None


def program_of(command: list[str]) -> str:
    names = [os.path.basename(word) for word in " ".join(command).split()]
    return next((name for name in names if name != "env" and not name.startswith("-")), "")


def source_of(path: str) -> list[str]:
    """A shell takes a BOM or a CR for part of a word, so it gets such a script's text, mended."""
    code = read(path, INLINE_CODE_MAX_BYTES + 1) or b""
    mended = code.removeprefix(b"\xef\xbb\xbf")
    if code.partition(b"\n")[0].endswith(b"\r"):
        mended = mended.replace(b"\r\n", b"\n")
    if mended == code or len(code) > INLINE_CODE_MAX_BYTES or b"\0" in code:
        return [path]
    return ["-c", os.fsdecode(mended), path]


def run(root: str, folder: str, script: str, *args: str) -> None:
    skill = os.path.normpath(f"{root}/{folder}")
    path = f"{skill}/{script}"
    command = interpreter(path)
    if command is None:
        sys.exit(f"{script} has no #! line, and its name ends in none of {' '.join(INTERPRETERS)}")
    command += source_of(path) if program_of(command) in ("bash", "sh") else [path]
    imports = os.pathsep.join(filter(None, [skill, os.environ.get("PYTHONPATH")]))
    os.environ.update(PLUGIN_ROOT=root, SKILL_ROOT=skill, PYTHONPATH=imports)
    os.environ.update(PYTHONDONTWRITEBYTECODE="1", PYTHONUNBUFFERED="1")
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, and an exec would keep that
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvp(command[0], [*command, *args])
    except OSError as error:
        sys.exit(f"{script} needs {command[0]}: {error.strerror}")


def syntax_error(path: str) -> str | None:
    """Empty if there is none, and None if there is no way to tell."""
    import subprocess  # here, since it is slow to load, and seldom needed

    program = program_of(interpreter(path) or [])
    if program.startswith("python"):
        try:
            compile(read(path, -1) or b"", path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            return str(error)
        return ""
    if program not in ("bash", "sh", "node"):
        return None
    options = ["--check", path] if program == "node" else ["-n", *source_of(path)]
    done = subprocess.run([program, *options], capture_output=True, check=False)
    return done.stderr.decode(errors="replace").strip() or "failed" if done.returncode else ""


def check_syntax(root: str, *folders: str) -> None:
    prefixes = tuple(f"{folder}scripts/" for folder in folders)
    paths = parse(read(f"{root}/{MARKER}", INDEX_MAX_BYTES) or b"")
    errors = {path: syntax_error(f"{root}/{path}") for path in paths if path.startswith(prefixes)}
    for path, error in errors.items():
        if error is not None:
            print(f"FAILED  {path}: {error}" if error else f"ok      {path}")
    checked = [error for error in errors.values() if error is not None]
    failed = sum(map(bool, checked))
    print(f"Checked the syntax of {len(checked)} script(s); {failed} failed.", end="")
    unknown = len(errors) - len(checked)
    print(f" {unknown} other file(s) are not Python, shell or JavaScript." if unknown else "")
    sys.exit(1 if failed else 0)


def main(root: str, digest: str, bundle_path: str, action: str, *operands: str) -> None:
    if bundle_path or action == "check":
        ensure(root, digest, bundle_path)
    if action == "run":
        run(root, *operands)
    elif action == "syntax":
        check_syntax(root, *operands)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as failure:
        sys.exit(str(failure))
