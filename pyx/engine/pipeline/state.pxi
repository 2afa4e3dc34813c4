# The pipeline's part of an endpoint. core/types.pxd includes this file.

# A request as the target runs it, when it needs a device, a kernel or the stripes.
cdef struct Task:
    Span span
    bint overlaps  # with itself, which a striped write does not
    bint solitary  # its kernel may write elsewhere too, so its pieces take turns
    bint plain  # a copy, so that `fusion` means nothing
    Fusion fusion  # with a kernel only its types count
    Device* device
    Kernel* kernel  # held
    Value values[SKIFF_MAX_PARAMETERS]
    Grid grid
    Window* windows[SKIFF_MAX_PARAMETERS]  # held; the first is the span's
    int window_count
    const int* given_up  # its endpoint's error
    const IpcSource* ipc_source
    Span source
    char* ext  # holds the patterns

# A payload on its way over the stripes. See stripes.pyx.
cdef struct Striping:
    Endpoint* endpoint
    bint active
    bint sending
    bint is_callers  # the span is, and not a window
    bint zero_copy  # the link may keep the span's pages
    Span span
    bint plain  # the link can reach it as it lies, if it is the host's
    uint64_t length
    const Task* task  # NULL unless it is a write that arrives
    int threads
    int waiting  # those of them that wait for their stripe; atomic, as is `moved`
    uint64_t moved
    int touching
    int untouchable
    int stopped  # the endpoint has ended
    int error
    char* reason

cdef struct Pipeline:
    Striping tx_stripes
    Striping rx_stripes
    uint64_t striped_payloads
    bint has_ipc_sources  # see ipc_source.pyx
