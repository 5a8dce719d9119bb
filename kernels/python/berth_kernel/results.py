"""From IPython's bundles of MIME types to the results of the API."""

import base64
import json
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
