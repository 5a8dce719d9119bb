"""Matplotlib figures as PNG results: at show(), at display(), and those still open at a cell's end.

This works on top of whichever backend is set, because code written for servers often picks Agg.
"""

import io
import sys
from typing import Any

from IPython.display import display

from .importing import after_import
from .shell import Shell

PYPLOT = "matplotlib.pyplot"
SHOWN = "_berth_shown"


def to_png(figure: Any) -> bytes:
    setattr(figure, SHOWN, b"")
    out = io.BytesIO()
    figure.savefig(out, format="png", bbox_inches="tight")
    setattr(figure, SHOWN, out.getvalue())
    figure.stale = False
    return out.getvalue()


def is_news(figure: Any) -> bool:
    if len(figure.get_children()) <= 1:  # An empty figure's only child is its background.
        return False
    shown = getattr(figure, SHOWN, None)
    # Saving a figure also makes it stale, so only the picture can tell whether it has changed.
    return shown is None or bool(shown and figure.stale and to_png(figure) != shown)


def show_open_figures(*_args: Any, **_kwargs: Any) -> None:
    pyplot = sys.modules.get(PYPLOT)
    numbers = pyplot.get_fignums() if pyplot else []
    if pyplot is None or not numbers:
        return
    try:
        for number in numbers:
            figure = pyplot.figure(number)
            if is_news(figure):
                display(figure)
    finally:
        pyplot.close("all")


def replace_show(pyplot: Any) -> None:
    pyplot.show = show_open_figures
    pyplot.Figure.show = lambda figure, *_args, **_kwargs: display(figure)


def install(shell: Shell) -> None:
    after_import(PYPLOT, replace_show)
    png = shell.display_formatter.formatters["image/png"]
    png.for_type_by_name("matplotlib.figure", "Figure", to_png)
