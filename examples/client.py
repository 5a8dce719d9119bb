"""The Python client with asyncio: a stream, a fork, and two sessions at once."""

import asyncio

from berth_client import AsyncClient, Output


async def main() -> None:
    async with AsyncClient(member="ada") as berth:
        first = berth.session("client-example")
        async for event in first.stream("x = 6; print('x is', x)"):
            if isinstance(event, Output):
                print(event.text, end="")  # x is 6

        second = await first.fork("client-example-copy")
        runs = await asyncio.gather(first.run("x += 1; x"), second.run("x *= 7; x"))
        print([run.text for run in runs])  # ['7', '42']

        await first.delete()
        await second.delete()


asyncio.run(main())
