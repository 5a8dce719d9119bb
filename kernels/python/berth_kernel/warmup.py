"""Rehearsals: common library calls on throwaway data, before any cell.

In the zygote they trigger lazy imports and fill caches, once for all kernels. In a forked kernel
that has nothing to do yet, they copy the shared pages that a cell would otherwise fault on. No
value is kept, and the user's namespace is not touched.
"""

import gc
import io
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from . import plots
from .kernel import Kernel

# Python specialises a function's bytecode once it has run 8 times.
ZYGOTE_ROUNDS = 9
REQUEST = b'{"code": "import sys as _; [len(str(_)) for _ in {1.5: 2}]", "last": true}'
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
    print(series, table, file=io.StringIO())
    show(groups["price"].mean().sort_values().to_dict())
    yield
    show(groups[["count", "total"]].sum().reset_index())
    yield
    show(table[table["count"] > 1].sort_values("total").head())
    yield


def rehearsals(kernel: Kernel) -> Iterator[None]:
    """Yields between short steps, so that a request waits for one step at most."""
    with suppress(Exception):
        json.dumps(kernel.run(json.loads(REQUEST)), ensure_ascii=False)
        yield
        if pandas := sys.modules.get("pandas"):
            yield from use_pandas(kernel, pandas)
        gc.collect()  # Or a cell would meet this garbage.


def rehearse_once(kernel: Kernel) -> None:
    """Also what is too costly to repeat in each kernel."""
    for _ in range(ZYGOTE_ROUNDS):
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
