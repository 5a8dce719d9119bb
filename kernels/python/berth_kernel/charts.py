"""What a matplotlib figure shows, as the data that E2B's SDKs call a chart.

Axes that hold more than one kind of plot, or too many points, are of the type "unknown": a part of
their data would pass for the whole.
"""

import re
from contextlib import suppress
from typing import Any

from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.patches import Wedge

from .chart_axes import Scale, tidy
from .chart_boxes import find_boxes
from .plain import to_plain

Chart = dict[str, Any]

MAX_AXES = 64
MAX_POINTS = 50_000  # in a figure
UNIT = re.compile(r"\s\(([^()]*)\)|\[([^][]*)\]")


def name_of(artist: Any, kind: str, number: int) -> str:
    """Matplotlib's own labels begin with an underscore."""
    label = str(artist.get_label() or "_")
    return f"{kind} {number}" if label.startswith("_") else label


def captions(axes: Any, *, turned: bool = False) -> Chart:
    """For bars and boxes, x is the axis of the categories whichever way they lie."""
    labels = [axes.get_xlabel(), axes.get_ylabel()]
    chart: Chart = {}
    for name, label in zip("yx" if turned else "xy", labels, strict=True):
        unit = UNIT.search(label)
        chart[f"{name}_label"] = label or None
        chart[f"{name}_unit"] = unit and (unit[1] or unit[2])
    return chart


def data_lines(axes: Any) -> list[Any]:
    """Without rules such as axhline's, and the empty lines that exist for a legend."""
    return [
        line
        for line in axes.lines
        if line.get_transform() == axes.transData and len(line.get_xydata())
    ]


def point_chart(axes: Any, kind: str, elements: list[Chart]) -> Chart:
    scales = Scale(axes.xaxis).describe("x") | Scale(axes.yaxis).describe("y")
    return {"type": kind, "elements": elements} | captions(axes) | scales


def line_chart(axes: Any) -> Chart:
    x, y = Scale(axes.xaxis), Scale(axes.yaxis)
    elements = []
    for number, line in enumerate(data_lines(axes)):
        places = line.get_xydata()
        xs = x.values(places[:, 0], line.get_xdata())
        ys = y.values(places[:, 1], line.get_ydata())
        points = list(zip(xs, ys, strict=True))
        elements.append({"label": name_of(line, "Line", number), "points": points})
    return point_chart(axes, "line", elements)


def scatter_chart(axes: Any) -> Chart:
    x, y = Scale(axes.xaxis), Scale(axes.yaxis)
    elements = []
    for number, dots in enumerate(axes.collections):
        places = dots.get_offsets()
        points = list(zip(x.values(places[:, 0]), y.values(places[:, 1]), strict=True))
        elements.append({"label": name_of(dots, "Group", number), "points": points})
    return point_chart(axes, "scatter", elements)


def bar_chart(axes: Any, groups: list[Any]) -> Chart:
    turned = groups[0].orientation == "horizontal"
    scale = Scale(axes.yaxis if turned else axes.xaxis)
    elements = []
    for number, group in enumerate(groups):
        for bar in group:
            x, y = bar.get_x() + bar.get_width() / 2, bar.get_y() + bar.get_height() / 2
            elements.append(
                {
                    "label": scale.label_at(y if turned else x),
                    "group": name_of(group, "Group", number),
                    "value": bar.get_width() if turned else bar.get_height(),
                }
            )
    return {"type": "bar", "elements": elements} | captions(axes, turned=turned)


def pie_chart(wedges: list[Any]) -> Chart:
    elements = [
        {"label": one.get_label(), "angle": tidy(abs(one.theta2 - one.theta1), 7), "radius": one.r}
        for one in wedges
    ]
    return {"type": "pie", "elements": elements}


def plot_in(axes: Any) -> Chart:
    lines, patches, collections = data_lines(axes), list(axes.patches), list(axes.collections)
    if axes.images or axes.name != "rectilinear":
        return {}
    if wedges := [patch for patch in patches if isinstance(patch, Wedge)]:
        return pie_chart(wedges)
    # The lines beside bars are mostly their error bars.
    if groups := [group for group in axes.containers if isinstance(group, BarContainer)]:
        return bar_chart(axes, groups)
    if boxes := find_boxes(axes, lines):
        turned = boxes[0].turned
        scale = Scale(axes.yaxis if turned else axes.xaxis)
        elements = [{"label": scale.label_at(box.position)} | box.figures for box in boxes]
        return {"type": "box_and_whisker", "elements": elements} | captions(axes, turned=turned)
    if lines and not patches and not collections:
        return line_chart(axes)
    dotted = all(isinstance(dots, PathCollection) for dots in collections)
    return scatter_chart(axes) if collections and dotted and not lines and not patches else {}


def count_points(axes: Any) -> int:
    lines = sum(len(line.get_xydata()) for line in axes.lines)
    return lines + sum(len(dots.get_offsets()) for dots in axes.collections) + len(axes.patches)


def chart_in(axes: Any, *, with_data: bool) -> Chart:
    title = axes.get_title() or axes.get_title("left") or axes.get_title("right")
    chart: Chart = {"type": "unknown", "title": title or None, "elements": []}
    if with_data:
        with suppress(Exception):
            chart |= to_plain(plot_in(axes), otherwise=str)
    return chart


def chart_of(figure: Any) -> Chart | None:
    """Call it when the figure has been drawn, which is what writes the labels of its ticks."""
    plots = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    if not any(axes.has_data() for axes in plots) or len(plots) > MAX_AXES:
        return None
    with_data = sum(map(count_points, plots)) <= MAX_POINTS
    charts = [chart_in(axes, with_data=with_data) for axes in plots]
    title = figure._suptitle.get_text() if figure._suptitle else None
    if len(charts) > 1:
        return {"type": "superchart", "title": title, "elements": charts}
    return charts[0] | {"title": charts[0]["title"] or title}
