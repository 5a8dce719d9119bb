"""Exceptions as the caller sees them: the user's own lines, and no colours."""

import os
import traceback
from contextlib import suppress
from pathlib import Path

FIELD_MAX_CHARS = 32 * 1024


def clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half} characters cut ...]\n{text[-half:]}"


def is_at_home(filename: str) -> bool:
    """A template's working folder, such as /usr/src/app, is the home folder under another name."""
    with suppress(OSError, KeyError, ValueError):
        return any(folder.samefile(os.environ["HOME"]) for folder in Path(filename).parents)
    return False


def is_users(filename: str) -> bool:
    if filename.startswith("<"):
        return filename.startswith(("<cell", "<ipython-input", "<timed", "<string>"))
    # Compiled extensions report relative names, such as pandas/_libs/index.pyx.
    return (
        filename.startswith("/")
        and (not filename.startswith(("/usr/", "/lib/", "/opt/berth/")) or is_at_home(filename))
        and "/site-packages/" not in filename
    )


def keep_users_frames(report: traceback.TracebackException) -> None:
    pending = [report]
    while pending:
        one = pending.pop()
        one.stack[:] = [frame for frame in one.stack if is_users(frame.filename)]
        linked = [one.__cause__, one.__context__, *(getattr(one, "exceptions", None) or ())]
        pending += [other for other in linked if other is not None]


def describe(error: BaseException) -> dict[str, str]:
    try:
        value = str(error)
    except Exception:
        value = "<str() failed>"
    report = traceback.TracebackException.from_exception(error)
    keep_users_frames(report)
    return {
        "name": clip(type(error).__name__, 256),
        "value": clip(value, FIELD_MAX_CHARS),
        "traceback": clip("".join(report.format()), FIELD_MAX_CHARS),
    }
