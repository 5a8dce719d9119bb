"""From IPython's bundles of MIME types to the results of the API."""

import base64
import json
from contextlib import suppress
from typing import Any

from .errors import clip

TEXT_MAX_CHARS = 1 << 20

FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
}
STRUCTURES = {"application/json": "json", "e2b/data": "data", "e2b/chart": "chart"}


def to_json(value: Any) -> str:
    """NaN and the infinities become null: JSON has no word for them."""
    return json.dumps(json.loads(json.dumps(value, default=str), parse_constant=lambda _: None))


def to_result(bundle: dict[str, Any], *, main: bool) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for mime, value in bundle.items():
        field = FIELDS.get(mime)
        if field == "json":
            result[field] = to_json(value)
        elif field and isinstance(value, bytes):
            result[field] = base64.b64encode(value).decode()
        elif field and isinstance(value, str):
            result[field] = clip(value, TEXT_MAX_CHARS) if field == "text" else value
    result["is_main_result"] = main
    return result


class ContextResults:
    """The results of one cell in a context, which have more formats."""

    def __init__(self, result_bytes: int) -> None:
        # Structures are extras, and must leave room for the text and pictures of later results.
        self._room = result_bytes // 4

    def make(self, bundle: dict[str, Any], *, main: bool) -> dict[str, Any]:
        rest = dict(bundle)
        structures = {field: rest.pop(mime, None) for mime, field in STRUCTURES.items()}
        script = rest.pop("application/javascript", None)
        structures["extra"] = {mime: rest[mime] for mime in rest if mime not in FIELDS} or None
        result = to_result(rest, main=main)
        if isinstance(script, str):
            result["javascript"] = script
        for field, value in structures.items():
            with suppress(Exception):
                if value is not None and len(text := to_json(value)) <= self._room:
                    self._room -= len(text)
                    result[field] = text
        return result
