"""One process of an implementation: worker.py SOCKET MODULE:CLASS VARIANT RANK.

Between the harness's calls it is blocked on the socket, so it takes no time from the others.
"""

import gc
import os
import pkgutil
import sys
import traceback
from multiprocessing.connection import Client
from pathlib import Path


def main(address: str, side_class: str, variant: str, rank: str) -> None:
    sys.path[0] = str(Path(__file__).parents[1])  # bench/, in place of this folder
    side = pkgutil.resolve_name(f"implementations.{side_class}")(int(rank), variant)
    gc.disable()
    with Client(address) as harness:
        harness.send(side.is_initiator)
        try:
            while True:
                method, arguments = harness.recv()
                harness.send(getattr(side, method)(*arguments))
        except EOFError:
            side.close()
        except Exception:
            # Printed before the harness sees the socket close. A normal exit would wait for the
            # other side in MPI_Finalize.
            traceback.print_exc()
            os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
