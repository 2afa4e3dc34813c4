# A call that takes effect when one of the program's CUDA streams reaches it.
from libc.stdint cimport int64_t, uint32_t

from pyx.includes.api cimport skiff_settings
from pyx.memory.cuda.copy_kernel cimport CopyLaunch
from pyx.memory.memory_ops cimport Device

cdef enum:
    MAX_ENQUEUED = (1 << 16) - 1  # on one device

# The engine's structs start with this.
cdef struct Enqueued:
    Device* device
    void* stream
    void* graph  # that is capturing the stream, or NULL
    bint holds_stream  # the stream waits here until enqueued_finish
    CopyLaunch launch
    size_t pieces_size
    # The stream has reached it, and made its copy. It is called in the order of the GPU, for each
    # launch of a graph again, and must not block. `result` may be ESTALE if it was revoked, or EIO.
    void (*reached)(Enqueued* call, int result) noexcept nogil
    # The stream will not reach it again. It must free the struct.
    void (*destroy)(Enqueued* call) noexcept nogil
    # It counts as holding up its stream only while the two are equal, if the first is set.
    const int64_t* awaited_count
    int64_t count_seen  # atomic
    uint32_t slot
    int references  # atomic
    int is_pending  # it is not captured, and the stream has yet to reach it; atomic
    int holds  # more than 1 only if copies of a graph run at once
    Enqueued* next_holding
    Enqueued* next_dropped

# Finds the stream's device, which is `device` for a default stream unless that is NULL, and whether
# it is being captured. It is slow the first time.
cdef extern int enqueued_init(Enqueued* call, Device* device, void* stream,
                              const skiff_settings* settings) noexcept nogil
cdef extern int enqueued_reserve_pieces(Enqueued* call, size_t count) noexcept nogil
# Puts it on its stream. That may block, so hold no lock.
cdef extern int enqueued_launch(Enqueued* call) noexcept nogil
# Drops a reference, such as the one that the call is made with.
cdef extern void enqueued_drop(Enqueued* call) noexcept nogil
# Follows each `reached`, from any thread that holds no lock. The stream goes on.
cdef extern void enqueued_finish(Enqueued* call) noexcept nogil
# From its return on, the call copies nothing.
cdef extern void enqueued_revoke(Enqueued* call) noexcept nogil

# Handles the calls that streams have reached so far. It takes endpoints' locks.
cdef extern void enqueued_poll() noexcept nogil
# Whether an enqueued call is now holding up the stream. A graph's may be holding up any stream.
cdef extern bint stream_is_held(const Device* device, const void* stream) noexcept nogil
