"""examples/sales.py, the first thing that a new user runs."""

import shutil

import pytest

from harness import ROOT
from running import PNG, pictures

EXAMPLE = ROOT / "examples/sales.py"
ORDERS = "date,region,units,price\n2025-01-31,NA,2,4.5\n2025-02-01,Süd,3,10\n2025-02-02,NA,1,1\n"


def analyse(service, text):
    put = [{"path": "orders.csv", "text": text}]
    return service.run(EXAMPLE.read_text(), filename="sales.py", args=["orders.csv"], put=put)


def test_with_no_service_it_prints_the_table_and_saves_the_plot(user):
    folder = user.folder()
    result = user.berth("run", shutil.copy(EXAMPLE, folder), cwd=folder)
    assert result.returncode == 0, result.stderr
    names = [line.split()[0] for line in result.stdout.splitlines()]
    assert names == ["units", "region", "North", "East", "South", "West"]
    assert (folder / "plot-1.png").read_bytes().startswith(PNG)


@pytest.mark.parametrize(
    "text",
    [
        ORDERS,
        "sep=;\nOrders, by date\n\n" + ORDERS.replace(",", ";").replace("4.5", "4,5"),
        "\ufeff" + ORDERS.replace(",", "; ").replace("\n", "\r\n") + ";;;\r\n",
        ORDERS.replace("2025-02-", "2025/02/").replace(",3,", ",3.0,").replace("ü", "u\u0308"),
    ],
)
def test_it_totals_a_file_as_people_save_it(service, text):
    reply = analyse(service, text)
    assert reply["results"][0]["text"].split()[3:] == ["Süd", "3", "30.0", "NA", "3", "10.0"]
    assert len(pictures(reply)) == 1


@pytest.mark.parametrize(
    "text, words",
    [
        ("", "needs a line that names"),
        (ORDERS.replace("2025-02-01", "01/02/2025"), "line 3: write the date '01/02/2025'"),
        (ORDERS.replace("02-01", "02-30"), "line 3: there is no date"),
        (ORDERS.replace(",3,", ",1.200,"), "line 3: write the units '1.200'"),
        ("Orders\n" + ORDERS.replace("4.5", '"4,500"'), "line 3: write the price '4,500'"),
        (ORDERS.replace("4.5", "4,5"), "line 2: 5 fields"),
    ],
)
def test_it_names_what_it_cannot_read_for_sure(service, text, words):
    reply = analyse(service, text)
    assert reply["exit_code"] == 1 and words in reply["stderr"]
