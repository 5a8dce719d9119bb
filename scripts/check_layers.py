#!/usr/bin/env python3
"""Checks that each folder of src/ includes only from those before it in meson.build."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What runs inside a worker, or builds one with privileges, gets by on less.
RESTRICTED = {"guest": {"base", "wire"}, "jail": {"base"}}


def violations(root: Path) -> Iterator[str]:
    order = re.findall(r"^subdir\('src/(\w+)'\)", (root / "meson.build").read_text(), re.MULTILINE)
    for file in sorted((root / "src").rglob("*.[ch]")):
        folder = file.relative_to(root / "src").parts[0]
        if folder not in order:
            yield f"{file}: meson.build does not list src/{folder}"
            continue
        allowed = RESTRICTED.get(folder, set(order[: order.index(folder)])) | {folder}
        for number, line in enumerate(file.read_text().splitlines(), 1):
            match = re.match(r'\s*#\s*include\s+"([^"]+)"', line)
            if match and (match[1].split("/")[0] not in allowed or ".." in match[1]):
                yield f"{file}:{number}: src/{folder} may not include {match[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1] if sys.argv[1:] else "."))) or None)
