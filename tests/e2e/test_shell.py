"""Bash commands."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from running import seeded

WORDS = st.text(st.characters(blacklist_categories=["Cs"], blacklist_characters="\0"))


def test_a_command_gives_both_streams_and_its_exit_code(service):
    reply = service.run("echo out; echo err >&2; exit 7", "bash")
    assert (reply["stdout"], reply["stderr"]) == ("out\n", "err\n")
    assert (reply["status"], reply["exit_code"]) == ("error", 7)


def test_a_grep_that_matches_nothing_is_a_result_with_exit_code_1(service):
    reply = service.run("echo a | grep b", "bash")
    assert (reply["exit_code"], reply["stdout"], reply["stderr"]) == (1, "", "")


def test_output_is_exactly_what_was_printed(service):
    assert service.output(r"printf 'a\n\nb'", "bash") == "a\n\nb"


def test_a_command_ends_with_its_shell_and_not_with_its_background_jobs(service):
    assert service.output("sleep 999 & echo ok", "bash") == "ok\n"


def test_a_background_job_that_never_stops_writing_does_not_hold_the_reply(service):
    assert service.output("yes >&2 & echo ok", "bash") == "ok\n"


def test_standard_input_is_at_its_end(service):
    assert service.output("cat; cat /dev/stdin; read -r line || echo $?", "bash") == "1\n"


@pytest.mark.parametrize(
    "code, printed",
    [
        ("cat <<EOF\na\nEOF", "a\n"),
        ("echo a # a comment with no newline", "a\n"),
        ("echo a \\\n", "a\n"),
        ("echo \"'\" '\"' \\) \\}", "' \" ) }\n"),
        ("-x 2>/dev/null || echo not an option", "not an option\n"),
        ("echo $LINENO $0 $#", "1 bash 0\n"),
        ("", ""),
    ],
)
def test_the_text_is_never_spliced_into_a_wrapper(service, code, printed):
    assert service.output(code, "bash") == printed


def test_a_syntax_error_is_bashs_own(service):
    reply = service.run("echo a\nif", "bash")
    assert (reply["exit_code"], reply["stdout"]) == (2, "a\n")
    assert "syntax error" in reply["stderr"]


def test_a_command_too_long_for_one_argument_runs(service):
    code = f"wc -c <<EOF\n{'x' * 300_000}\nEOF\ncat; echo $1"
    assert service.output(code, "bash", args=["end"]) == "300001\nend\n"


def test_a_writer_to_a_closed_pipe_ends_quietly(service):
    reply = service.run("yes | head -n 1; echo ${PIPESTATUS[0]}", "bash")
    assert (reply["stdout"], reply["stderr"]) == ("y\n141\n", "")


def test_the_streams_can_be_opened_by_name(service):
    reply = service.run("echo a >/dev/stdout; echo b >/dev/stderr; cat <(echo c)", "bash")
    assert (reply["stdout"], reply["stderr"]) == ("a\nc\n", "b\n")


def test_death_by_a_signal_is_named(service):
    reply = service.run("echo a; kill -TERM $$", "bash")
    assert (reply["status"], reply["exit_code"], reply["stdout"]) == ("killed", 143, "a\n")
    assert "SIGTERM" in reply["error"]["value"]


def test_a_script_with_a_bom_and_crlf_runs(service):
    code = '\ufeff#!/bin/bash\r\nif true; then\r\n  echo "$0" "$@"\r\nfi\r\n'
    assert service.output(code, "bash", filename="a b.sh", args=["-x"]) == "a b.sh -x\n"


def test_a_carriage_return_in_a_unix_script_is_data(service):
    assert service.output("cat <<EOF\na\r\nEOF\n", "bash") == "a\r\n"


def test_a_variable_replaces_a_default_and_lasts_for_one_call(service):
    assert service.output("env | grep ^LANG=", "bash", env={"LANG": "C"}) == "LANG=C\n"
    assert service.output("echo $LANG", "bash") == "C.UTF-8\n"


@seeded(15)
@given(value=WORDS, args=st.lists(WORDS, max_size=3))
def test_any_variable_and_arguments_arrive_unchanged(service, value, args):
    printed = service.output(r'printf "%s\0" "$V" "$@"', "bash", env={"V": value}, args=args)
    assert printed.split("\0")[:-1] == [value, *args]
