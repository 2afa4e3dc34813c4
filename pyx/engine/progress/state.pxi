# Who makes progress on an endpoint. core/types.pxd includes this file.

cdef struct ProgressThread:
    EpollSet epoll_set
    RunQueue queue
    bint may_spin
    Endpoint* listed
    Endpoint* in_poll_mode  # under the queue's lock
    double looked_at

cdef struct Progress:
    ProgressThread* thread
    Endpoint* next_listed  # on that thread's own list
    int polling_callers  # atomic
    bint has_blocking_thread
    unsigned armed  # atomic
    int link_descriptor
    uint32_t polled_events
    int unpolled_passes  # that took something in since those became none
    double spin_time
    double active_at
    double drain_until
    bint broken  # the link has, and the last frames are being taken in; atomic
    bint our_turn  # the initiator sends before the target
    int expecting  # something waits for the peer now; atomic

# See lapse.pyx.
cdef struct PollMode:
    double left_at
    double returned_at
    int busy_calls
    int coalesced  # since `left_at`. They are calls too, but too short to read the clock in
    int backoff
    int ticks  # the worker's, that have found this lapse going on
    bint wanted  # as soon as the worker lets go
    int polled  # by a caller, since the worker last looked
    int watched  # on its worker's list of lapsed endpoints
    int ended  # the worker has taken over, and has yet to judge
    Endpoint* next

# See rest.pyx. The counts are of bytes that have passed either way.
cdef struct IdleTrim:
    uint64_t trimmed_at
    bint retrying
    uint64_t traffic  # these three are atomic
    int watched
    int due
    uint64_t seen  # these two are the control thread's
    double quiet
