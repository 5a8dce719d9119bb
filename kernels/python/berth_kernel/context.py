"""What makes a kernel a context's: its folder and environment, and richer results."""

import functools
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from IPython.display import display

from .importing import after_import
from .plain import MAX_VALUES, to_plain
from .process import python_path
from .shell import Bundle, Shell

# IPython shows a thousand of a list's items.
MAX_ITEMS_SHOWN = 100_000


def is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def columns_of(table: Any) -> Any:
    if table.size > MAX_VALUES:
        return None
    return to_plain({name: column.tolist() for name, column in table.items()}, otherwise=str)


def structure_of(value: Any) -> Bundle:
    if isinstance(value, list | dict):
        return {"application/json": to_plain(value)}
    if is_a(value, "pandas", "DataFrame"):
        return {"e2b/data": columns_of(value)}
    if is_a(value, "matplotlib.figure", "Figure"):
        from .charts import chart_of

        return {"e2b/chart": chart_of(value)}
    return {}


def with_structure(format_value: Callable[..., tuple[Bundle, Any]]) -> Callable[..., Any]:
    def format_more(value: Any, *args: Any, **options: Any) -> tuple[Bundle, Any]:
        bundle, metadata = format_value(value, *args, **options)
        if bundle:  # A value that has displayed itself has none.
            with suppress(Exception):  # The text and the picture stand without it.
                bundle = structure_of(value) | bundle
        return bundle, metadata

    return format_more


def show_images(module: Any) -> None:
    """E2B's users get a Pillow image as a result when they show it, or save it under a name."""
    save = module.Image.save

    @functools.wraps(save)
    def save_and_show(image: Any, fp: Any, *args: Any, **options: Any) -> None:
        save(image, fp, *args, **options)
        if isinstance(fp, str):
            with suppress(Exception):  # Not every mode fits a PNG.
                display({"text/plain": repr(image), "image/png": image._repr_png_()}, raw=True)

    module.Image.save = save_and_show
    module.Image.show = lambda image, *_args, **_options: display(image)


def set_up(shell: Shell, home: str, setup: dict[str, Any]) -> None:
    try:
        os.chdir(os.path.join(home, setup["cwd"]))
    except OSError as error:
        print(f"[berth] {setup['cwd']} cannot be entered: {error.strerror}", file=sys.stderr)
    os.environ.update(setup["env"])
    sys.path[1:1] = python_path(setup["env"])
    if "TZ" in setup["env"]:
        time.tzset()

    formatter = shell.display_formatter
    formatter.format = with_structure(formatter.format)
    formatter.formatters["text/plain"].max_seq_length = MAX_ITEMS_SHOWN
    after_import("PIL.Image", show_images)
