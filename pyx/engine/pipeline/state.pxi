# The pipeline's part of an endpoint. core/types.pxd includes this file.

# A request that is bound to its windows and kernel, so that the target can run it without the
# endpoint's lock. Requests that need a device, a kernel or the stripes have one.
cdef struct Task:
    Span span  # the request's range in its window
    bint overlaps  # `span` has some bytes twice, which a striped write never does
    bint exclusive  # its pieces may write the same bytes, as its kernel may outside `span`
    bint plain  # a plain copy, so `fusion` is unused
    Fusion fusion  # with a kernel only its types count
    Device* device  # NULL for the host
    Kernel* kernel  # held
    Value values[SKIFF_MAX_PARAMETERS]  # the kernel's arguments
    Grid grid
    Window* windows[SKIFF_MAX_PARAMETERS]  # held; the first is the span's
    int window_count
    const int* cancelled  # points to its endpoint's error
    const IpcSource* ipc_source  # NULL unless the source is read through CUDA IPC
    Span source  # that source
    char* ext  # the header extension, which holds the layouts

# A payload on its way over the stripes. See stripes.pyx.
cdef struct Striping:
    Endpoint* endpoint
    bint active  # from its start until stripes_collect has taken the result
    bint sending
    bint is_user_buffer  # `span` is a caller's buffer, and not a window
    bint zero_copy  # the link may keep the span's pages
    Span span
    bint is_direct  # a span in host memory needs no bounce buffer
    uint64_t length
    const Task* task  # NULL unless it is a write that arrives
    int threads  # still running; under the endpoint's lock
    int waiting  # threads that wait for their stripe; atomic
    uint64_t moved  # bytes so far; atomic
    int span_users  # threads that are using `span` now; atomic
    int span_revoked  # no thread may begin to use it; atomic
    int stopped  # the endpoint has ended; atomic
    int error  # the first errno value; atomic
    char* reason

cdef struct Pipeline:
    Striping tx_stripes
    Striping rx_stripes
    uint64_t striped_payloads  # a counter
    bint has_ipc_sources  # we have sent the peer one; see ipc_source.pyx
