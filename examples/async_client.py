"""Works on the table of `serve_table.py` from asyncio: python async_client.py ADDRESS"""

import asyncio
import sys

import numpy as np

import skiff


async def main(address: str) -> None:
    async with await skiff.connect_async(address) as peer:
        table = await peer.window_async("table")
        rows, column, largest = await asyncio.gather(
            table.read_async(at=np.array([7, 500, 42])),  # scattered rows, in one operation
            table.read_async(at=np.s_[:, 0]),
            table.reduce_async("max"),  # computed at the server
        )
        print(f"over {peer.transport}: rows {rows[:, 0]}, {len(column)} in all, up to {largest}")

        await table.post_write(np.ones(table.shape), op="sum")
        await peer.send_async(b"added one")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
