# What posting and flushing keep in an endpoint. core/types.pxd includes this file.

cdef struct Submit:
    int unanswered_flushes  # see post.pyx
    uint64_t answered_mark  # they count until the peer's answers pass this
    int farewells_begun
    unsigned exit_state  # exit.pyx's; 0 until exit has begun. Atomic
    Endpoint* older  # these two are under exit.pyx's lock
    Endpoint** link_to_it
