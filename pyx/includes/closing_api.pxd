# Closing a step at a time, for callers that must stay responsive. It is not part of skiff.h.
from libc.stdint cimport uint64_t

from pyx.includes.api cimport (
    SKIFF_MAX_TEXT, skiff_endpoint, skiff_listener, skiff_request, skiff_window,
)

# What a step returns if it must be called again. Otherwise it returns the result of the close.
cdef enum:
    CLOSING_PAUSED = 1
    CLOSING_INTERRUPTED = 2

cdef enum ClosingStage:
    CLOSING_BEGINS
    CLOSING_FENCES
    CLOSING_SENDS
    CLOSING_FLUSHES_LINK
    CLOSING_DISCONNECTS
    CLOSING_AWAITS_RELEASE

# The caller zeroes it, and sets the first three. Times are those of now().
cdef struct Closing:
    double deadline  # INFINITY waits while the peer lives. Set it to 0 to give up
    double pause  # when this step ends at the latest
    bint implicit  # by exit or garbage collection, so that nobody will use the memory again
    bint was_open
    ClosingStage stage
    double since  # when the stage began, or the peer last made progress
    uint64_t progress
    uint64_t failures
    uint64_t last_message  # counted as messages_sent is; 0 if no message waits for credit
    bint has_posted
    bint has_sent
    bint is_refused  # the fence was refused, since the peer has disconnected
    skiff_request* fence
    void* endpoints  # a listener's that were never accepted
    int result
    char reason[SKIFF_MAX_TEXT]

cdef extern int skiff_window_close_step(skiff_window* window, Closing* closing) noexcept nogil
cdef extern int skiff_listener_close_step(skiff_listener* listener, Closing* closing) noexcept nogil
cdef extern int skiff_close_step(skiff_endpoint* endpoint, Closing* closing) noexcept nogil
# Only the part of skiff_close_step that comes before disconnecting.
cdef extern int skiff_flush_step(skiff_endpoint* endpoint, Closing* closing) noexcept nogil
# Flushes every endpoint as exit does, for a process that is about to skip its exit handlers.
cdef extern void skiff_flush_all() noexcept nogil
# Says that a call waits for the request and reports its failure, so that a flush need not.
cdef extern void skiff_request_mark_awaited(skiff_request* request) noexcept nogil
# Unlike a wait, this does not count as reporting the failure to the program.
cdef extern bint skiff_request_has_failed(const skiff_request* request) noexcept nogil
# Of a cancelled request: what had kept it from starting, or NULL.
cdef extern const char* skiff_request_cancel_cause(const skiff_request* request) noexcept nogil
# Warns that a close has lost data, at most once for each endpoint.
cdef extern void skiff_report_loss(skiff_endpoint* endpoint, const char* reason) noexcept nogil
cdef extern bint skiff_can_write_stderr() noexcept nogil
