"""A call's times."""

from typing import NamedTuple


class Times(NamedTuple):
    """Where a call's time went, in seconds.

    Attributes:
        transfer: Moving the arguments and the results.
        queue: Waiting at the daemon for its turn.
        compute: Running the function.
    """

    transfer: float
    queue: float
    compute: float
