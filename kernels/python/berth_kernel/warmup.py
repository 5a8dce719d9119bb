"""Rehearsals: common library calls on throwaway data, before any cell.

In the zygote they trigger lazy imports and fill caches, once for all kernels. In a forked kernel
that has nothing to do yet, they copy the shared pages that a cell would otherwise fault on. No
value is kept, and the user's namespace is not touched.
"""

import io
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from . import plots
from .kernel import Kernel

TABLE = "kind,day,count,price\nb,2020-01-01,1,1.5\na,2020-01-02,2,2.5\nb,2020-02-03,3,0.25\n"


def use_pandas(kernel: Kernel, pandas: Any) -> Iterator[None]:
    show = kernel.shell.display_formatter.format
    table = pandas.read_csv(io.StringIO(TABLE))
    yield
    table = pandas.DataFrame({name: column.tolist() for name, column in table.items()})
    table["total"] = table["count"] * table["price"]
    yield
    groups = table.groupby("kind")
    series = groups["count"].sum()
    yield
    show(series)
    show(groups["price"].mean().sort_values().to_dict())
    yield
    show(groups[["count", "total"]].sum().reset_index())
    yield
    show(table[table["count"] > 1].sort_values("total").head())
    yield


def rehearsals(kernel: Kernel) -> Iterator[None]:
    """Yields between short steps, so that a request waits for one step at most."""
    with suppress(Exception):
        kernel.run({"code": "import sys as _\n[len(str(_)) for _ in {'a': 1.5}]", "last": True})
        yield
        if pandas := sys.modules.get("pandas"):
            yield from use_pandas(kernel, pandas)


def rehearse_once(kernel: Kernel) -> None:
    """Also what is too costly to repeat in each kernel."""
    for _ in rehearsals(kernel):
        pass
    with suppress(Exception):
        if pandas := sys.modules.get("pandas"):
            table = pandas.read_csv(io.StringIO(TABLE), parse_dates=["day"])
            table.describe().to_csv()
        if pyplot := sys.modules.get(plots.PYPLOT):
            pyplot.plot([1, 2], label="line")
            pyplot.legend()
            if pandas:
                table.plot.bar(x="kind", y="count", title="bars")
            plots.show_open_figures()
            # Its fonts hold their files open.
            sys.modules["matplotlib.font_manager"]._get_font.cache_clear()
