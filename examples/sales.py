"""Sales by region: a table and a plot from a CSV.

    berth run examples/sales.py                          a year of made-up orders
    berth run --put orders.csv examples/sales.py orders.csv

A file of your own needs the columns date (as 2025-01-31), region, units and price.
"""

import csv
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import display

# Strict, since 01/02/2025 and 1.200 each have two readings.
FORMS = {
    "date": (r"\d{4}[-/]\d\d[-/]\d\d", "2025-01-31"),
    "region": (r"(?s).+", "North"),
    "units": (r"-?\d+([.,]00?)?", "1200"),
    "price": (r"-?\d+([.,]\d\d?)?", "1029.90 or 1029,90"),
}
COLUMNS = list(FORMS)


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


def find_header(text: list[str]) -> tuple[int, str, list[str]] | None:
    """Its line, separator and names. Above it may be a title, or Excel's `sep=` line."""
    for number, line in enumerate(text, 1):
        separator = max(",;\t|", key=line.count)
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        names = [name.strip().lower() for name in row]
        if all(names.count(name) == 1 for name in COLUMNS):
            return number, separator, names
    return None


def read_orders(path: str) -> pd.DataFrame:
    lines = {}
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            content = file.readlines()
        start, separator, header = find_header(content) or (len(content), ",", [])
        rows = csv.reader(content[start:], delimiter=separator, skipinitialspace=True, strict=True)
        for row in filter(any, ([cell.strip() for cell in row] for row in rows)):
            lines[start + rows.line_num] = row
    except (OSError, UnicodeError, csv.Error) as error:
        sys.exit(f"{path} cannot be read as CSV in UTF-8: {error}")

    if not lines:
        sys.exit(f"{path} needs a line that names {', '.join(COLUMNS)}, and then orders")
    for line, row in lines.items():
        if len(row) != len(header):
            sys.exit(f"{path}, line {line}: {len(row)} fields, but the header has {len(header)}")

    text = pd.DataFrame(lines.values(), index=list(lines), columns=header)[COLUMNS]
    for name, (pattern, example) in FORMS.items():
        for line, value in text[name][~text[name].str.fullmatch(pattern)].items():
            sys.exit(f"{path}, line {line}: write the {name} {value!r} like {example}")
    dates = pd.to_datetime(text["date"].str.replace("/", "-"), errors="coerce")
    for line, value in text["date"][dates.isna()].items():
        sys.exit(f"{path}, line {line}: there is no date {value!r}")
    return text.assign(
        date=dates,
        region=text["region"].str.normalize("NFC"),
        units=text["units"].str.replace(",", ".").astype(float).astype(int),
        price=text["price"].str.replace(",", ".").astype(float),
    )


if __name__ == "__main__":
    source = sys.argv[1] if len(sys.argv) > 1 else "/tmp/sales.csv"
    if len(sys.argv) == 1:
        write_sample(source)
    sales = read_orders(source).assign(revenue=lambda table: table["units"] * table["price"])

    totals = sales.groupby("region")[["units", "revenue"]].sum()
    display(totals.sort_values("revenue", ascending=False).round(2))

    months = sales["date"].dt.to_period("M")
    by_month = sales.pivot_table("revenue", months, "region", aggfunc="sum")
    axes = by_month.plot(title="Revenue by month", xlabel="", marker="o")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    plt.show()
