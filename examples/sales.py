"""Sales by region: a table and a plot from a CSV.

    berth run examples/sales.py                          a year of made-up orders
    berth run --put orders.csv examples/sales.py orders.csv

A file of your own needs the columns date (as 2025-01-31), region, units and price.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import display

COLUMNS = ["date", "region", "units", "price"]


def write_sample(path: str, orders: int = 2000) -> None:
    random = np.random.default_rng(seed=1)
    pd.DataFrame(
        {
            "date": random.choice(pd.date_range("2025-01-01", "2025-12-31"), orders),
            "region": random.choice(
                ["North", "East", "South", "West"], orders, p=[0.4, 0.3, 0.2, 0.1]
            ),
            "units": random.integers(1, 20, orders),
            "price": random.choice([4.5, 12.0, 29.9], orders),
        }
    ).to_csv(path, index=False)


def read_orders(path: str) -> pd.DataFrame:
    orders = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig", dtype=str)
    orders = orders.rename(columns=lambda name: name.strip().lower())
    if missing := [name for name in COLUMNS if name not in orders]:
        sys.exit(f"{path}: the first line has no column {', '.join(missing)}")
    orders = orders[COLUMNS].dropna(how="all").apply(lambda column: column.str.strip())
    typed = orders.assign(
        date=pd.to_datetime(
            orders["date"].where(orders["date"].str.match(r"\d{4}-", na=False)), errors="coerce"
        ),
        units=pd.to_numeric(orders["units"], errors="coerce"),
        price=pd.to_numeric(orders["price"], errors="coerce"),
    )
    for row, column in zip(*np.nonzero(typed.isna().to_numpy()), strict=True):
        sys.exit(f"{path}: order {row + 1} has the {COLUMNS[column]} {orders.iat[row, column]!r}")
    return typed


if __name__ == "__main__":
    source = sys.argv[1] if len(sys.argv) > 1 else "/tmp/sales.csv"
    if len(sys.argv) == 1:
        write_sample(source)
    sales = read_orders(source).assign(revenue=lambda table: table["units"] * table["price"])

    totals = sales.groupby("region")[["units", "revenue"]].sum()
    display(totals.sort_values("revenue", ascending=False).round(2))

    months = sales["date"].dt.to_period("M")
    by_month = sales.pivot_table("revenue", months, "region", aggfunc="sum")
    by_month.plot(title="Revenue by month", xlabel="")
    plt.show()
