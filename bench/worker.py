"""One process of a contender: worker.py SOCKET MODULE:CLASS VARIANT RANK.

Between the driver's calls it is blocked on the socket, so it takes no time from the others.
"""

import gc
import os
import pkgutil
import sys
import traceback
from multiprocessing.connection import Client


def main(address: str, implementation: str, variant: str, rank: str) -> None:
    side = pkgutil.resolve_name(f"contenders.{implementation}")(int(rank), variant)
    gc.disable()
    with Client(address) as driver:
        driver.send(side.is_initiator)
        try:
            while True:
                method, arguments = driver.recv()
                driver.send(getattr(side, method)(*arguments))
        except EOFError:
            side.close()
        except Exception:
            # Printed before the driver sees the socket close. A normal exit would wait for the
            # other side in MPI_Finalize.
            traceback.print_exc()
            os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
