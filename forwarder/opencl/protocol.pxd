# What the driver and a daemon's worker say to each other. A message is a batch of orders, or of
# notices. Objects are named by slots, which the driver chooses. See docs/internals/protocol.md.
from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset


cdef extern from *:
    const char* OPENCL_CLIENT '"skiff opencl client 1"'

cdef enum Verb:
    # These are answered at once.
    HELLO = 1     # values[0] picks a platform; gives the count of those, and of its devices
    DEVICE        # values[0] is its index; gives facts
    PARTITION     # of `source`, by PROPERTIES into SLOTS; gives the count, and each one's FACTS
    CONTEXT       # the tail has its devices' slots
    FORMATS       # the values are the flags and the image type
    BUILD         # for the device `source`; the values are a Stage and a Form; gives facts
    BINARY        # of the program `parent`
    KERNEL        # of the program `parent`, for the device `source`; the tail names it; gives facts
    TRY_ARGUMENTS  # sets those in the tail on the kernel `source`, to see if they are refused
    # These are not. What could not be made fails the commands that use it.
    QUEUE         # on the device `source`; values[0] is its properties
    BUFFER        # the values are the flags and the size
    SUB_BUFFER    # and the origin in `parent`
    IMAGE         # the values are the flags, the type and the format; `source` is its buffer
    SAMPLER       # the values are its three properties
    RELEASE
    WATCH         # makes the order values[0] URGENT
    ABORT         # ends the FETCH or RECEIVE values[0]
    # Commands. The subject is a queue, or a context for its spare queue.
    MARKER
    BARRIER
    FAIL          # a marker whose status is values[0]
    LAUNCH        # `source` has the kernel and the offset, `target` the group; values[0] dimensions
    MIGRATE       # the tail has the slots, and values[0] the flags
    FILL          # the tail is the pattern
    COPY
    READ          # the bytes come with the notice
    WRITE         # the bytes are the tail
    FETCH         # opens a window on them, says READY, and ends when that is notified
    RECEIVE       # the same; or with ADDRESS and WORKSPACE it reads the window values[0] there

cdef enum:
    REPORTED = 1  # a notice will say that it has ended, at the latest before a later order's does
    URGENT = 2    # and as soon as it has
    FORGIVE = 4   # the program knows that the queue has failed, so it may work again
    RECTANGLE = 8

cdef enum Stage:
    LOADING, BUILDING, COMPILING, LINKING

cdef enum Form:
    FROM_SOURCE, FROM_BINARY, FROM_BUILT_INS, FROM_LINKING

# The names of facts that are not OpenCL's own.
cdef enum:
    PROPERTIES = 1
    SLOTS, FACTS, OPTIONS, CODE, HEADER_NAME, HEADER_TEXT, ADDRESS, WORKSPACE
    BY_VALUE, BY_SLOT, BY_SIZE  # a kernel's arguments

cdef enum:
    MAX_SLOTS = 1 << 22
    MAX_UNREPORTED = 1 << 22  # commands
    LONGEST_INLINE = 256 << 10
    COLOUR_SIZE = 16  # the tail of an image's FILL
    UNDELIVERED = -2  # CL_DEVICE_NOT_AVAILABLE: a RECEIVE could not read from its source

cdef struct Place:
    uint64_t slot
    size_t origin[3]
    size_t row_pitch, slice_pitch

# The ids of the commands that it waits for follow, and then the tail, padded to 8 bytes.
cdef struct Order:
    uint16_t verb, traits
    uint32_t wait_count
    uint64_t tail_length
    uint64_t id  # it rises
    uint32_t subject, parent
    uint64_t values[3]
    Place source, target
    size_t region[3]

cdef enum NoticeKind:
    DONE = 1  # a profiled command's values are its four times
    READY     # values[0] is the window's offset
    OUTPUT    # what kernels have printed

cdef struct Notice:
    uint32_t kind
    int32_t status
    uint64_t tail_length
    uint64_t id
    uint64_t values[4]


cdef inline Order order_of(Verb verb, uint32_t subject) noexcept nogil:
    cdef Order order
    memset(&order, 0, sizeof(order))
    order.verb, order.subject = verb, subject
    return order


cdef inline Notice notice_of(NoticeKind kind, uint64_t id, int status) noexcept nogil:
    cdef Notice notice
    memset(&notice, 0, sizeof(notice))
    notice.kind, notice.id, notice.status = kind, id, status
    return notice
