#!/usr/bin/env python3
"""Writes a C header with a digest of a folder's C source: revision.py OUTPUT DEPFILE FOLDER"""

import hashlib
import sys
from pathlib import Path

DIGITS = 16


def main(output: str, depfile: str, folder: str) -> None:
    files = sorted(Path(folder).glob("*.[ch]"))
    digest = hashlib.sha256()
    for file in files:
        # A checkout with other line endings is the same revision.
        digest.update(hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).digest())
    header = f'#define WIRE_REVISION "{digest.hexdigest()[:DIGITS]}"\n'
    Path(output).write_text(header, encoding="utf-8")
    sources = " ".join(str(path).replace(" ", "\\ ") for path in [folder, *files])
    Path(depfile).write_text(f"{output}: {sources}\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
