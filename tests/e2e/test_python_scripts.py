"""Code with a `filename` is a script, and behaves as under python3."""

import bz2
import gzip
import io
import lzma
import subprocess
import zipfile

import pytest

from running import downloads

SCRIPTS = {
    "bom_and_crlf": '\ufeffif True:\r\n    print(repr("""a\r\nb"""))\r\n',
    "main_guard": '#!/usr/bin/env python3\n"doc"\nif __name__ == "__main__":\n    print(__doc__)',
    "arguments": "import sys\nprint(sys.argv, __file__, len(open(__file__).read()))",
    "argparse": "import argparse\nargparse.ArgumentParser().parse_args()",
    "exit": "print('a')\nexit(3)",
    "quit": "quit()\nprint('not reached')",
    "exit_with_a_message": "import sys\nsys.exit('no good')",
    "exit_past_255": "raise SystemExit(258)",
    "exit_at_once": "import os\nprint('a', flush=True)\nos._exit(4)",
    "exception": "def f():\n    raise ValueError('é')\nf()",
    "exception_hook": "import sys\nsys.excepthook = lambda *a: print(a[0])\nraise KeyError",
    "warning": "import warnings\nwarnings.warn('careful')",
    "logging": "import logging\nlogging.basicConfig(level='INFO')\nlogging.info('a')",
    "sibling_after_chdir": "import os\nos.chdir('/')\nimport sibling\nprint(sibling.x)",
    "rewrapped_stdout": """
import io, sys
sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8")
print("é", sys.stdout.seekable(), sys.stderr.name, sys.stderr.mode, sys.stderr.errors)
""",
    "closed_stdout": "import sys\nprint('a')\nsys.stdout.close()",
    "closed_descriptors": "import os\nos.closerange(3, 1024)\nprint('a')",
    "threads_then_atexit": """
import atexit, threading
atexit.register(print, "last")
threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
""",
    "unjoined_process": "import multiprocessing as m\nm.Process(target=print, args='a').start()",
    "spawned_processes": """
import multiprocessing
def square(x): return x * x
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(square, [2, 3]))
""",
    "introspection": """
from __future__ import annotations
import dataclasses, doctest, inspect, pickle
@dataclasses.dataclass
class A:
    '''
    >>> A(1).x
    1
    '''
    x: Unknown
print(inspect.getsource(A), pickle.loads(pickle.dumps(A(1))), doctest.testmod())
""",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_does_what_it_does_under_python3(service, tmp_path, name):
    args = ["a b", "--flag"]
    (tmp_path / "script.py").write_bytes(SCRIPTS[name].encode())
    (tmp_path / "sibling.py").write_text("x = 1")
    expected = subprocess.run(
        ["/usr/bin/python3", "script.py", *args],
        cwd=tmp_path,
        env={"LANG": "C.UTF-8"},
        capture_output=True,
        text=True,
    )
    put = [{"path": "sibling.py", "text": "x = 1"}]
    reply = service.run(SCRIPTS[name], filename="script.py", args=args, put=put)

    assert reply["stdout"] == expected.stdout.replace(str(tmp_path), "/home/user")
    assert reply.get("exit_code", int(reply["status"] != "ok")) == expected.returncode
    if name != "exception_hook":  # The reply has the traceback, whatever the hook does with it.
        errors = reply["stderr"] + (reply["error"] or {}).get("traceback", "")
        assert errors == expected.stderr.replace(str(tmp_path), "/home/user")


def test_files_that_are_left_open_are_whole(service):
    code = """
import bz2, gzip, lzma, zipfile
class Unhashable(type): __hash__ = None
odd = Unhashable("Odd", (), {})()
files = [opener(name, "wt") for opener, name in
         [(open, "plain"), (gzip.open, "gz"), (bz2.open, "bz2"), (lzma.open, "xz")]]
for file in files: file.write("text")
archive = zipfile.ZipFile("zip", "w")
archive.writestr("a", "text")
"""
    got = downloads(service.run(code, get=["*"]))
    assert got["plain"] == gzip.decompress(got["gz"]) == bz2.decompress(got["bz2"]) == b"text"
    assert lzma.decompress(got["xz"]) == b"text"
    assert zipfile.ZipFile(io.BytesIO(got["zip"])).read("a") == b"text"
