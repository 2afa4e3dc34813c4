# Who makes progress on an endpoint. core/types.pxd includes this file. An endpoint's fields are
# under its lock, unless they say otherwise.

cdef struct ProgressThread:
    EpollSet epoll_set
    RunQueue queue
    bint may_spin
    Endpoint* listed  # those that it is polling
    Endpoint* in_poll_mode  # under the queue's lock
    double ticked_at  # when it last checked those

cdef struct Progress:
    ProgressThread* thread
    Endpoint* next_listed  # in that thread's `listed`, which only it touches
    int polling_callers  # atomic
    bint has_blocking_thread
    unsigned armed  # the SKIFF_WAKE_* events asked of the link; atomic
    int link_descriptor
    uint32_t polled_events  # the descriptor's epoll events
    double spin_time
    double active_at  # when its progress thread last found work
    double drain_until  # when to stop waiting for a departed peer's last frames
    bint broken  # the link has failed, and its last frames are being received; atomic
    bint initiator_first  # our own frames go before responses in the next pass
    int expecting  # something waits for the peer now; atomic

# See poll_mode.pyx.
cdef struct PollMode:
    double released_at  # when the last caller returned; atomic
    double called_at  # when the last post began; atomic
    int busy_calls  # recent calls in quick succession
    int coalesced  # writes since `released_at`, whose calls are too short to read the clock
    bint wanted  # enter it as soon as the progress thread stops polling
    int polled  # a caller has polled since the last tick; atomic
    int watched  # it is in its progress thread's `in_poll_mode`; atomic
    int ended  # the progress thread has taken over, and has yet to reset busy_calls
    Endpoint* next

# See idle_trim.pyx. The counts are of bytes that have passed either way.
cdef struct IdleTrim:
    uint64_t trimmed_at
    bint retrying
    uint64_t traffic  # atomic
    int watched  # the control thread is timing it; atomic
    int due  # the progress thread should trim it; atomic
    uint64_t seen  # `traffic` at the last tick; the control thread's alone
    double idle_time  # the control thread's alone
