# What watchdog.pyx sends and keeps.
from libc.stdint cimport uint64_t

# One side's view of the link. It follows CONTROL_TALLY, little-endian.
cdef struct Tally:
    uint64_t sent  # one more if the link has refused the next byte
    uint64_t received
    uint64_t accessed  # grows as native accesses move
    uint64_t starved  # it has read the link since it was last asked, and found nothing more

# One direction of the link.
cdef struct Flow:
    uint64_t progress
    bint suspect  # bytes are under way, and none has arrived since the last tally
    double stuck_for

cdef struct Watchdog:
    Tally theirs
    size_t missing  # bytes of it
    double tick  # the time that the next tally stands for
    Flow inbound
    Flow outbound
    double keepalive_at  # 0 if the link needs none
