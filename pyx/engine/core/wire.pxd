# The wire protocol, little-endian. docs/internals/protocol.md describes it.
from libc.stdint cimport uint16_t, uint32_t, uint64_t, uint8_t

from pyx.base.sockets cimport ADDRESS_TEXT
from pyx.includes.api cimport (
    SKIFF_ALLOCATE, SKIFF_CHAIN, SKIFF_COMPARE_SWAP, SKIFF_DEALLOCATE, SKIFF_FENCE, SKIFF_LAUNCH,
    SKIFF_MAX_DEVICE, SKIFF_MAX_DIMS, SKIFF_MAX_DTYPE, SKIFF_MAX_NAME, SKIFF_READ, SKIFF_WRITE,
)
from pyx.memory.memory_ops cimport Grid, IpcKey

cdef enum:
    MAX_OUTSTANDING = 4096  # requests without a response
    MAX_ANNOUNCEMENT = 4096  # bytes, with the rkey
    FRAGMENT_CHARGE = 64  # credit that a fragment costs beyond its bytes
    MIN_MESSAGE_BUFFER = 8192
    MAX_HEADER_EXT = 257 << 20  # enough for two of the largest layouts, or for the largest kernel
    MAX_WINDOWS = 1 << 17  # of an endpoint, and as many again of its listener
    MAX_MESSAGE_BITS = 40
    MAX_REASON = 8192  # bytes of text in a failure's response
    MAX_ERRNO = 4095
    MAX_SNAPSHOT = 1 << 20  # bytes in one read with FRAME_SNAPSHOT
    MAX_SNAPSHOTS = 16 << 20  # bytes in all such reads that have had no response
    KERNEL_SLOTS = 256
    MAX_LOCKED = 32  # windows in one lock: as many as a kernel has parameters
    STRIPE_PIECE = 512 << 10  # piece k of a striped payload travels on stripe k % count
    WORKSPACE_TEXT = 96

# Requests, which the target numbers and responds to, have the values of skiff_kind.
cdef enum:
    FRAME_RESPONSE = 32
    FRAME_NOTIFY
    FRAME_FRAGMENT
    FRAME_RETRACT
    FRAME_CREDIT
    FRAME_ANNOUNCE
    FRAME_DEREGISTER
    FRAME_RELEASE
    FRAME_FENCE_PEER
    FRAME_PEER_FENCED
    FRAME_DEFINE
    FRAME_CANCEL_CHAIN
    FRAME_CHAIN_STATUS
    FRAME_LOCKING
    FRAME_LOCKING_SEEN
    FRAME_LOCKED
    FRAME_LOCK
    FRAME_UNLOCK
    FRAME_STRIPES
    FRAME_TAG

# A request's flags, beside SKIFF_NOTIFY and SKIFF_SCALED.
cdef enum:
    FRAME_CALL = 4  # the header extension starts with a Call
    FRAME_CHAINED = 8  # skip it if the request before it failed
    FRAME_SNAPSHOT = 16  # a read: copy the bytes aside now, since later requests may change them
    FRAME_STRIPED = 32  # the payload travels on the stripes. In a read: the response may
    FRAME_AFTER_STREAM = 64  # a fence: also wait for the stream of the window at `offset`
    FRAME_ZERO_COPY = 128  # a read: nothing follows until it ends, so its response may be zero-copy

# The flags of other frames.
cdef enum:
    RESPONSE_FAILED = 1  # `value` is an errno value, and the header extension says why
    RESPONSE_PARTIAL = 2  # more of this response follows
    STRIPES_ARE_LATE = 1  # in the `op` of FRAME_STRIPES: do not wait for them
    MORE_FOLLOW = 1  # in the `op` of FRAME_ANNOUNCE and FRAME_DEREGISTER: the next frame is one too
    ANNOUNCE_NO_RKEY = 1  # in the rkey's place is the reason why there is none
    ANNOUNCE_IPC = 2  # the rkey is an IpcWindow
    ANNOUNCE_STREAM = 4  # direct access must follow a fence with FRAME_AFTER_STREAM
    ANNOUNCE_LOCKING = 8  # a write must take the window's lock first

# Every frame's header. The header extension follows it, and then any payload.
cdef struct Frame:
    uint8_t kind
    uint8_t flags
    uint8_t op
    uint8_t type
    uint32_t ext  # bytes of header extension
    uint64_t offset
    uint64_t length
    uint64_t value

# Describes a window. Followed by the shape, the strides, the name, the dtype and the rkey.
cdef struct Announcement:
    uint32_t access
    uint32_t itemsize
    uint32_t ndim
    uint32_t name_size  # the sizes count the final NUL
    uint32_t dtype_size
    uint32_t device  # a skiff_memory_kind times 65536, plus the device's number
    uint64_t process  # random, and the same for all of a process's windows

# How a peer on the same host reaches a window on a GPU.
cdef struct IpcWindow:
    IpcKey ipc_key
    uint64_t stream  # equal for windows that have one stream

# Followed by the arguments, 8 bytes each; by an IpcSource if it has one; and by the request's
# layout.
cdef struct Call:
    uint16_t slot  # the kernel's, from 1; 0 for no kernel
    uint8_t local_type  # the initiator's element type, or 0
    uint8_t has_ipc_source
    uint32_t argument_count
    Grid grid

# The source of a write, which the target reads through CUDA IPC. Followed by its layout.
cdef struct IpcSource:
    IpcKey ipc_key
    uint64_t first  # the first of the write's elements that it holds
    uint64_t count  # how many it holds
    uint64_t layout_size

# The header extension of SKIFF_ALLOCATE.
cdef struct AllocRequest:
    uint32_t itemsize
    uint32_t ndim
    uint64_t shape[SKIFF_MAX_DIMS]
    char device[SKIFF_MAX_DEVICE]
    char name[SKIFF_MAX_NAME]
    char dtype[SKIFF_MAX_DTYPE]

# The role of a step in a triggered chain.
cdef enum:
    STEP_PLAIN
    STEP_WAIT  # for a notification
    STEP_FORWARD  # to the peer that installed the chain if there is no address

# A step of a triggered chain. The header extension of SKIFF_LEAVE is a sequence of these, each
# followed by the layout at `own_offset` and then by its frame's header extension.
cdef struct StepSpec:
    uint32_t role
    uint32_t own_layout_size
    uint64_t own_offset  # in a window of the side that runs the chain
    Frame frame
    uint64_t is_tagged
    uint64_t tag
    char address[ADDRESS_TEXT]  # of the third party that a forward goes to
    char workspace[WORKSPACE_TEXT]


cdef inline bint is_request(unsigned kind) noexcept nogil:
    return (SKIFF_WRITE <= kind <= SKIFF_FENCE
            or (SKIFF_LAUNCH <= kind <= SKIFF_DEALLOCATE and kind != SKIFF_CHAIN))


cdef inline bint needs_response(unsigned kind) noexcept nogil:
    """Whether the request gets a response of its own even when it succeeds."""
    return SKIFF_READ <= kind <= SKIFF_COMPARE_SWAP or kind == SKIFF_ALLOCATE
