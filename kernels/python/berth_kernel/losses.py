"""Telling the user which names were not kept, and why."""

import re
from typing import Any

from .rebuild import NotKept
from .watchdog import CutOff

MAX_NAMES = 1000
MAX_NAME_BYTES = 200
MAX_NOTICES = 20
MAX_NOTICE_BYTES = 480
# The kernel sets it, so nobody misses it.
UNREPORTED = "_"


def shorten(text: str, limit: int) -> str:
    return text[:limit].encode(errors="replace")[:limit].decode(errors="ignore")


def reason_for(error: BaseException, doing: str) -> str:
    """`doing` is "saving" or "loading"."""
    if isinstance(error, CutOff):
        return f"{doing} it took too long"
    if isinstance(error, RecursionError) or isinstance(error.__cause__, RecursionError):
        return "it is nested too deeply"
    # Not str(error), which is more of the user's code, and nothing would cut it off here.
    text = next((shorten(arg, MAX_NOTICE_BYTES) for arg in error.args if type(arg) is str), "")
    if isinstance(error, NotKept):
        return text
    if match := re.fullmatch(r"cannot pickle '(.*)' object", text):
        return f"an object of type {match[1]} cannot be saved"
    return f"{doing} it raised {type(error).__name__}: {text}".removesuffix(": ")


def report(lost: dict[str, str], other_notices: list[str]) -> dict[str, Any]:
    names = [name for name in lost if name != UNREPORTED]
    listed = [shorten(name, MAX_NAME_BYTES) for name in names[:MAX_NAMES]]
    notices = other_notices + [
        f"{short} was not kept: {lost[name]}" for short, name in zip(listed, names, strict=False)
    ]
    if len(notices) > MAX_NOTICES:
        more = len(other_notices) + len(names) - (MAX_NOTICES - 1)
        notices[MAX_NOTICES - 1 :] = [f"{more} more names were not kept"]
    return {"lost": listed, "notices": [shorten(notice, MAX_NOTICE_BYTES) for notice in notices]}
