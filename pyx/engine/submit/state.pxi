# What posting and flushing keep in an endpoint. core/types.pxd includes this file.

cdef struct Submit:
    int eager_sends  # posts that were sent singly; see post.pyx
    uint64_t confirmed_at_send  # they count only until the peer confirms more than this
    int close_flushes_begun
    unsigned exit_state  # bits from exit.pyx, and 0 until exit has begun; atomic
    Endpoint* next_open  # in exit.pyx's list, under that file's lock
    Endpoint** previous_link  # what points to it in that list
