"""What /proc says about processes."""

from pathlib import Path


def figure(pid: int, file: str, name: str) -> int:
    """The number on the line `name:` of one of its files."""
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def family(pid: int) -> list[int]:
    """It and its descendants."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            parents[int(path.parent.name)] = int(path.read_text().rpartition(")")[2].split()[1])
        except OSError:
            continue
    found = [pid]
    for member in found:
        found += [child for child, parent in parents.items() if parent == member]
    return found


def guests(pid: int) -> list[int]:
    """The first process of each sandbox of a service."""
    return [one for one in family(pid) if Path(f"/proc/{one}/comm").read_text() == "berth-guest\n"]
