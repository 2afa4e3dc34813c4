"""Serves a table to one client, and exits when that client sends a message.

Give the address that this prints to `async_client.py` or `event_loop.c`.
"""

import numpy as np

import skiff


def main() -> None:
    table = skiff.zeros((1000, 256), "float64")  # peers on this host can map this memory
    table[:] = np.arange(1000)[:, None]
    with skiff.listen() as listener:
        listener.register(table, "table", access="rw")
        print(listener.address, flush=True)
        with listener.accept() as peer:
            # A message arrives after everything that was issued before it.
            print(f"{peer.recv().decode()}: the table sums to {table.sum():.0f}")


if __name__ == "__main__":
    main()
