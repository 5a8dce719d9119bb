"""Files into and out of one call: `put`, `get` and `files`."""

import io
import random
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from running import downloads, quick_service, refusal, seeded, upload

NAMES = st.text(
    st.characters(blacklist_categories=["Cs"], blacklist_characters="\0/"), min_size=1, max_size=20
).filter(lambda name: name not in (".", ".."))
TREE = "mkdir -p d/e; touch a.csv b.txt .hidden.csv d/c.csv d/e/f 'r [1].csv'"


def test_a_cell_that_writes_a_workbook_has_it_listed(service):
    code = "import pandas as pd\npd.DataFrame({'a': [1]}).to_excel('out.xlsx')"
    reply = service.run(code, get=["out.xlsx"])
    assert reply["files"] == ["out.xlsx"]
    assert "xl/workbook.xml" in zipfile.ZipFile(io.BytesIO(downloads(reply)["out.xlsx"])).namelist()


def test_files_names_what_the_code_made_or_changed_and_nothing_else(service):
    put = [{"path": name, "text": "a"} for name in ("read", "changed", "removed")]
    code = "cat read; echo >>changed; rm removed; mkdir d .cache; touch d/new .cache/x /tmp/y"
    assert service.run(code, "bash", put=put, filename="a.sh")["files"] == ["changed", "d/new"]


def test_a_list_that_is_cut_short_says_so(service):
    reply = service.run("touch {1..1001}", "bash")
    assert len(reply["files"]) == 1000 and "incomplete" in reply["notices"][0]


def test_a_name_that_is_not_utf8_is_listed_and_fetched(service):
    reply = service.run(r"echo a > $'b\xff'", "bash", get=["b*"])
    assert (reply["files"], downloads(reply)) == (["b\ufffd"], {"b\ufffd": b"a\n"})


@seeded(15)
@given(files=st.dictionaries(NAMES, st.binary(max_size=100), min_size=1, max_size=4))
def test_any_files_come_back_as_they_went_in(service, files):
    put = [upload(name, data) for name, data in files.items()]
    assert downloads(service.run("", "bash", put=put, get=list(files))) == files


def test_a_file_of_many_frames_comes_back_whole(service):
    data = random.Random(1).randbytes(3_000_001)
    reply = service.run("cp a b", "bash", put=[upload("a", data)], get=["b"])
    assert downloads(reply) == {"b": data}


def test_what_is_put_belongs_to_the_user_and_may_be_a_program(service):
    put = [{"path": "/home/user/d/e/run", "text": "#!/bin/sh\necho ran", "executable": True}]
    reply = service.run("d/e/run; stat -c %U d d/e/run", "bash", put=put, get=["d"])
    assert reply["stdout"] == "ran\nuser\nuser\n" and reply["downloads"][0]["executable"]


@pytest.mark.parametrize(
    "pattern, paths",
    [
        ("*.csv", ["a.csv", "r [1].csv"]),
        ("*/*.csv", ["d/c.csv"]),
        ("./d/", ["d/c.csv", "d/e/f"]),
        ("r [1].csv", ["r [1].csv"]),
        (".", [".hidden.csv", "a.csv", "b.txt", "d/c.csv", "d/e/f", "r [1].csv"]),
    ],
)
def test_get_takes_names_folders_and_shell_patterns(service, pattern, paths):
    reply = service.run(TREE, "bash", get=[pattern])
    assert (sorted(downloads(reply)), reply["download_errors"]) == (paths, [])


def test_what_cannot_be_fetched_is_named_and_the_rest_comes_even_after_a_failure(service):
    code = "touch a; mkfifo pipe; ln -s a link; exit 1"
    reply = service.run(code, "bash", get=["a", "pipe", "link", "absent"])
    assert downloads(reply) == {"a": b""}
    assert sorted(reply["download_errors"]) == [
        "link is not a regular file",
        "no file matches absent",
        "pipe is not a regular file",
    ]


def test_a_file_where_a_folder_is_needed_is_the_callers_fault(service):
    put = [{"path": "a", "text": ""}, {"path": "a/b", "text": ""}]
    response = service.request("POST", "/v1/run", {"code": "", "put": put})
    assert "a/b" in refusal(response, 400, "invalid_request")


def test_files_past_a_limit_name_it(user):
    limits = {"SANDBOX_CELL_DOWNLOAD_BYTES": "1K", "SANDBOX_WORKER_DISK_BYTES": "1M"}
    with quick_service(user, **limits) as service:
        reply = service.run("truncate -s 1024 a; truncate -s 1025 b", "bash", get=["a", "b"])
        assert downloads(reply) == {"a": bytes(1024)}
        assert reply["download_errors"] == ["b does not fit in SANDBOX_CELL_DOWNLOAD_BYTES"]

        body = {"code": "", "put": [upload("a", bytes(3 << 20))]}
        response = service.request("POST", "/v1/run", body)
        assert "SANDBOX_WORKER_DISK_BYTES" in refusal(response, 413, "too_large")
