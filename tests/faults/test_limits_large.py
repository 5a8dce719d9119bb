"""Past the limits that take a gigabyte, or a great many files, to reach."""

import os

import pytest

from images import Store, folder, oci_archive, tar
from mcp_stdio import Editor
from running import quick_service
from storage import Session

# One page in each MiB of a file, each of which is a chunk.
SCATTER = """
import os, sys
count, chunks = map(int, sys.argv[1:])
files = [os.open(f"scattered{n}", os.O_WRONLY | os.O_CREAT) for n in range(count)]
for n in range(chunks): os.pwrite(files[n % count], b"%d" % n, n // count << 20)
"""


@pytest.mark.parametrize(
    ("files", "chunks", "words"),
    [(10, 250_001, "too many pieces"), (1, (2 << 20) // 44 + 1, "data in too many places")],
)
def test_a_snapshot_with_too_many_chunks_is_not_committed(user, files, chunks, words):
    with quick_service(user, SANDBOX_WORKSPACE_MAX_BYTES="2G") as service:
        session = Session(service)
        session.output("echo old >kept")
        reply = session.run(f"echo new >kept; python3 -ISc '{SCATTER}' {files} {chunks}")
        assert not reply["committed"] and words in reply["commit_error"]
        assert session.fork().output("ls; cat kept") == "kept\nold\n"
        assert session.output("rm scattered*; cat kept") == "new\n"


def test_a_copy_that_would_look_at_too_many_names_copies_nothing(user):
    project = user.folder()
    (project / "a").write_text("first")
    (project / ".gitignore").write_text("*.o\n")
    (project / "many").mkdir()
    for n in range(200_000):
        # Links are quicker to make than files, but a file can have only so many.
        if n % 1000 == 0:
            (original := project / f"many/{n}.o").touch()
        else:
            os.link(original, project / f"many/{n}.o")
    with quick_service(user) as service, Editor(user, service.state, "--project", project) as mcp:
        text, is_error = mcp.call("copy_in")
        assert is_error and "more than 200000 names" in text and "Nothing was copied" in text
        assert mcp.bash("find . -path './project/*' | wc -l") == "0"
        mcp.ok("copy_in", paths=["a"])
        assert mcp.bash("cat project/a") == "first"


def test_layers_with_too_many_entries_together_leave_nothing(user):
    store = Store(user)
    layer = tar(*(folder(str(n)) for n in range(10_000)))
    archive = oci_archive(*[layer] * 100, tar(folder("one more")))
    message = store.refusal("import", "t", stdin=archive)
    assert "at most 1000000 files and folders" in message and "one more" in message
    store.imported(oci_archive(layer))
