# What posting and flushing keep in an endpoint. core/types.pxd includes this file.

cdef struct Submit:
    int unconfirmed_flushes  # see post.pyx
    uint64_t confirmed_count  # they count until the peer's answers pass this
    int close_flushes_begun
    unsigned exit_state  # exit.pyx's; 0 until exit has begun. Atomic
    Endpoint* older  # these two are under exit.pyx's lock
    Endpoint** link_to_it
