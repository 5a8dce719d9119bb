"""A CSV analysed over two turns, as an agent would. It writes the plot to units.png."""

from pathlib import Path

from berth_client import Client

SALES = "region,units\nNorth,3\nSouth,5\nNorth,4\n"

with Client() as berth:
    chat = berth.session("two-turns-example")

    # "How many units did each region sell?"
    with chat.turn() as turn:
        turn.write("sales.csv", SALES)
        turn.run("import pandas as pd; sales = pd.read_csv('sales.csv')")
        totals = turn.run("totals = sales.groupby('region').units.sum(); totals.to_dict()")
        print(totals.text)  # {'North': 7, 'South': 5}

    # While the user reads, the session needs no worker.
    chat.suspend(keep_memory=False)
    print(chat.info().state)  # stored

    # "Plot that." The variables are back, on whichever worker is free.
    with chat.turn() as turn:
        for result in turn.run("totals.plot.bar(title='Units');").results:
            if result.png:
                Path("units.png").write_bytes(result.png)

    chat.delete()
