#!/usr/bin/env python3
"""Writes a C file that carries other files: embed.py SYMBOL OUTPUT ROOT FILE...

A file beneath ROOT is named by its path from there, and any other by its base name.
"""

import json
import sys
from pathlib import Path


def main(symbol: str, output: str, root: str, *files: str) -> None:
    top = Path(root).resolve()
    lines = ['#include "base/embed.h"']
    entries = []
    for index, file in enumerate(Path(name).resolve() for name in files):
        label = f"{symbol}_{index}"
        name = str(file.relative_to(top)) if file.is_relative_to(top) else file.name
        assembly = (
            f".pushsection .rodata\n{label}: .incbin {json.dumps(str(file), ensure_ascii=False)}\n"
            ".byte 0\n.popsection"
        )
        lines.append(f"__asm__({json.dumps(assembly, ensure_ascii=False)});")
        lines.append(f'extern const char {label}[] __attribute__((visibility("hidden")));')
        entries.append(f"{{{json.dumps(name)}, {label}, {file.stat().st_size}}},")
    lines += [f"const struct embedded_file {symbol}[] = {{", *entries, "{0}};", ""]
    Path(output).write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
