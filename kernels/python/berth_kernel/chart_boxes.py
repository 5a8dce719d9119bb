"""Reading a box plot back from its strokes, since matplotlib keeps no record of it.

Each box is drawn as its outline, two whiskers, perhaps two caps, the median, perhaps the mean, and
perhaps the outliers.
"""

from typing import Any, NamedTuple

from matplotlib.patches import PathPatch

from .chart_axes import tidy

OUTLINE_POINTS = (5, 11)  # plain, and notched


class Box(NamedTuple):
    turned: bool
    position: float
    figures: dict[str, Any]


def is_markers(line: Any) -> bool:
    return bool(line.get_linestyle() == "None")


def is_outline(line: Any) -> bool:
    points = line.get_xydata()
    closed = len(points) in OUTLINE_POINTS and (points[0] == points[-1]).all()
    return bool(closed) and not is_markers(line)


def read_box(lines: list[Any]) -> Box | None:
    strokes = [line.get_xydata() for line in lines if not is_markers(line)]
    if len(strokes) < 3 or any(len(stroke) != 2 for stroke in strokes):
        return None
    lower, upper, *across = strokes
    median = across[2] if len(across) > 2 else across[0]
    turned = bool(median[0][0] == median[1][0])
    along, side = (0, 1) if turned else (1, 0)
    position = lower[0][side]
    if any(point[side] != position for point in (*lower, *upper)):
        return None

    least, most = lower[1][along], upper[1][along]
    marked = [line.get_xydata()[:, along] for line in lines if is_markers(line)]
    figures = {
        "min": tidy(least),
        "first_quartile": tidy(lower[0][along]),
        "median": tidy(median[0][along]),
        "third_quartile": tidy(upper[0][along]),
        "max": tidy(most),
        "outliers": [tidy(one) for ones in marked[-1:] for one in ones if not least <= one <= most],
    }
    return Box(turned, position, figures)


def find_boxes(axes: Any, lines: list[Any]) -> list[Box]:
    """None at all, unless each of `lines` is a part of one."""
    wanted = set(lines)
    groups: list[list[Any]] = []
    for artist in axes.get_children():
        if isinstance(artist, PathPatch) or (artist in wanted and is_outline(artist)):
            groups.append([])
        elif artist in wanted:
            if not groups:
                return []
            groups[-1].append(artist)
    boxes = [box for group in groups if (box := read_box(group))]
    return boxes if len(boxes) == len(groups) else []
