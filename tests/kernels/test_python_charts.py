"""The data that is read from matplotlib's figures."""

import datetime
import sys
from pathlib import Path

import matplotlib
import pandas
import pytest

matplotlib.use("agg")
sys.path.insert(0, str(Path(__file__).parents[2] / "kernels" / "python"))

from berth_kernel.charts import MAX_AXES, MAX_POINTS, chart_of
from matplotlib import pyplot

DAYS = [datetime.date(2024, 1, day) for day in (1, 2, 3)]


@pytest.fixture
def axes():
    yield pyplot.figure(dpi=20).add_subplot()
    pyplot.close("all")


def read(axes):
    axes.figure.canvas.draw()
    return chart_of(axes.figure)


def test_a_line_has_its_points_labels_units_and_scales(axes):
    axes.plot([1, 2], [10, float("nan")], label="first")
    axes.plot([1, 2], [5, 5])
    axes.axhline(7)
    axes.set(title="Title", xlabel="Time (s)", ylabel="Speed [m/s]", yscale="log")
    chart = read(axes)
    assert chart["elements"] == [
        {"label": "first", "points": [[1, 10], [2, None]]},
        {"label": "Line 1", "points": [[1, 5], [2, 5]]},
    ]
    facts = ["type", "title", "x_label", "x_unit", "y_unit", "x_scale", "y_scale"]
    assert [chart[n] for n in facts] == ["line", "Title", "Time (s)", "s", "m/s", "linear", "log"]
    assert len(chart["x_ticks"]) == len(chart["x_tick_labels"]) > 0


def test_dates_and_words_stay_dates_and_words(axes):
    axes.plot(DAYS, ["a", "b", "a"])
    chart = read(axes)
    assert (chart["x_scale"], chart["y_scale"]) == ("datetime", "categorical")
    assert chart["elements"][0]["points"][1] == ["2024-01-02", "b"]
    assert chart["x_ticks"][0].startswith("2024-01-01T00:00")


def test_the_periods_of_pandas_are_dates(axes):
    pandas.Series([1, 2, 3], pandas.date_range("2024-01-01", periods=3, freq="MS")).plot(ax=axes)
    chart = read(axes)
    assert chart["x_scale"] == "datetime"
    assert chart["elements"][0]["points"][1] == ["2024-02-01T00:00:00", 2]


def test_a_colour_bar_does_not_make_a_scatter_a_superchart(axes):
    axes.figure.colorbar(axes.scatter([1, 2], [3, 4], c=[5, 6], label="dots"))
    chart = read(axes)
    assert chart["type"] == "scatter"
    assert chart["elements"] == [{"label": "dots", "points": [[1, 3], [2, 4]]}]


@pytest.mark.parametrize("kind", ["bar", "barh"])
def test_bars_have_their_category_and_group_whichever_way_they_lie(axes, kind):
    table = pandas.DataFrame({"old": [2, 2], "new": [3, -4]}, pandas.Index(["a", "b"], name="Kind"))
    table.plot(kind=kind, ax=axes)
    chart = read(axes)
    assert (chart["type"], chart["x_label"]) == ("bar", "Kind")
    assert [(bar["label"], bar["group"], bar["value"]) for bar in chart["elements"]] == [
        ("a", "old", 2),
        ("b", "old", 2),
        ("a", "new", 3),
        ("b", "new", -4),
    ]


def test_bars_along_numbers_are_labelled_by_their_middle(axes):
    axes.hist([0, 1, 1, 4], bins=2)
    assert [(bar["label"], bar["value"]) for bar in read(axes)["elements"]] == [("1", 3), ("3", 1)]


def test_a_pie_has_its_angles(axes):
    axes.pie([3, 1], labels=["most", "rest"], shadow=True, startangle=33)
    assert read(axes)["elements"] == [
        {"label": "most", "angle": 270, "radius": 1},
        {"label": "rest", "angle": 90, "radius": 1},
    ]


@pytest.mark.parametrize(
    "options",
    [{}, {"patch_artist": True}, {"vert": False}, {"notch": True, "showmeans": True}],
)
def test_boxes_are_read_however_they_are_drawn(axes, options):
    axes.boxplot([[-50, 1, 2, 3, 4, 5, 6, 7, 90], [5, 5]], **options)
    chart = read(axes)
    assert chart["type"] == "box_and_whisker"
    assert [list(box.values()) for box in chart["elements"]] == [
        ["1", 1, 2, 4, 6, 7, [-50, 90]],
        ["2", 5, 5, 5, 5, 5, []],
    ]


def test_a_closed_line_is_not_a_box(axes):
    axes.plot([0, 1, 1, 0, 0], [0, 0, 1, 1, 0])
    assert read(axes)["type"] == "line"


def test_several_axes_are_a_superchart(axes):
    axes.plot([1, 2])
    axes.figure.add_subplot(2, 2, 1).imshow([[1]])
    axes.figure.suptitle("Both")
    chart = read(axes)
    assert (chart["type"], chart["title"]) == ("superchart", "Both")
    assert [one["type"] for one in chart["elements"]] == ["line", "unknown"]


@pytest.mark.parametrize(
    "draw",
    [
        lambda axes: axes.plot(range(MAX_POINTS + 1)),
        lambda axes: (axes.plot([1, 2]), axes.scatter([1], [2])),
    ],
)
def test_too_many_points_or_mixed_kinds_are_unknown(axes, draw):
    draw(axes)
    assert read(axes) == {"type": "unknown", "title": None, "elements": []}


def test_empty_axes_are_no_chart(axes):
    assert read(axes) is None


def test_a_figure_with_too_many_axes_has_no_chart(axes):
    axes.plot([1, 2])
    for _ in range(MAX_AXES):
        axes.figure.add_axes((0, 0, 1, 1))
    assert chart_of(axes.figure) is None
