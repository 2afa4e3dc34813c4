# The protocol between the driver and a daemon's worker; see docs/internals/opencl.md. A message is
# a batch of requests or of completions. Objects are named by handles, which the driver chooses.
from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset


cdef extern from "<CL/cl_icd.h>":
    pass  # both sides need Khronos's own cl_icd_dispatch

cdef extern from *:
    const char* OPENCL_CLIENT '"skiff opencl client 1"'

cdef enum Opcode:
    # These get a response at once. `subject` is the handle of the object to create.
    HELLO = 1      # values[0] picks a platform; returns the numbers of platforms and of its devices
    DEVICE         # values[0] is its index; returns its info
    PARTITION      # splits `source` by PROPERTIES into HANDLES; returns a count and DEVICE_INFO
    CONTEXT        # the payload has its devices' handles
    FORMATS        # the values are the flags and the image type
    BUILD          # for the device `source`; the values are a BuildStage and a CodeKind
    BINARY         # returns that of the program `parent`
    KERNEL         # of the program `parent`, for the device `source`; CODE has its name
    TRY_ARGUMENTS  # tests whether the kernel `source` accepts the arguments in the payload
    # These get no response. An object that could not be created fails the commands that use it.
    QUEUE          # on the device `source`; values[0] is its properties
    BUFFER         # the values are the flags and the size
    SUB_BUFFER     # the same, and the origin in `parent`
    IMAGE          # the values are the flags, the type and the format; `source` is its buffer
    SAMPLER        # the values are its three properties
    RELEASE
    MAKE_URGENT    # sets URGENT on the request whose id is values[0]
    ABORT          # ends the BULK_READ or BULK_WRITE whose id is values[0]
    # Commands. `subject` is a queue, or a context for its internal queue.
    MARKER
    BARRIER
    FAIL           # a marker whose status is values[0]
    LAUNCH         # `source` has the kernel and offset, `target` the group, values[0] the dimension
    MIGRATE        # the payload has the handles, and values[0] the flags
    FILL           # the payload is the pattern
    COPY
    READ           # the bytes are the completion's payload
    WRITE          # the bytes are the payload
    BULK_READ      # registers the bytes as a window, sends READY, and completes when notified
    BULK_WRITE     # the same; or with ADDRESS and WORKSPACE, it reads the window values[0] there

# A request's flags.
cdef enum:
    SIGNALED = 1     # it gets a completion, at the latest before a later request's
    URGENT = 2       # the completion is sent as soon as the command finishes
    CLEAR_ERROR = 4  # the program has seen the queue's error, so the queue may work again
    RECTANGLE = 8

cdef enum BuildStage:
    LOADING, BUILDING, COMPILING, LINKING

cdef enum CodeKind:
    FROM_SOURCE, FROM_BINARY, FROM_BUILT_INS, FROM_LINKING

# The names of records, beside OpenCL's own CL_ names.
cdef enum:
    PROPERTIES = 1
    HANDLES, DEVICE_INFO, OPTIONS, CODE, HEADER_NAME, HEADER_TEXT, ADDRESS, WORKSPACE
    BY_VALUE, BY_HANDLE, BY_SIZE  # a kernel's arguments

cdef enum:
    MAX_HANDLES = 1 << 22
    MAX_PENDING = 1 << 22  # commands whose completion has not been sent
    MAX_INLINE = 256 << 10
    COLOUR_SIZE = 16  # the payload of an image's FILL
    PEER_UNREACHABLE = -2  # CL_DEVICE_NOT_AVAILABLE: a BULK_WRITE could not read from its source

cdef struct Operand:
    uint64_t handle
    size_t origin[3]
    size_t row_pitch, slice_pitch

# The ids of the commands that it waits for follow, and then the payload, padded to 8 bytes.
cdef struct Request:
    uint16_t opcode, flags
    uint32_t wait_count
    uint64_t payload_length
    uint64_t id  # increases with each request
    uint32_t subject, parent
    uint64_t values[3]
    Operand source, target
    size_t region[3]

cdef enum CompletionKind:
    DONE = 1  # for a profiled command, the values are its four timestamps
    READY     # a bulk transfer may start; values[0] is its window's offset
    OUTPUT    # the payload is what kernels have printed

cdef struct Completion:
    uint32_t kind
    int32_t status
    uint64_t payload_length
    uint64_t id
    uint64_t values[4]


cdef inline Request request_of(Opcode opcode, uint32_t subject) noexcept nogil:
    cdef Request request
    memset(&request, 0, sizeof(request))
    request.opcode, request.subject = opcode, subject
    return request


cdef inline Completion completion_of(CompletionKind kind, uint64_t id, int status) noexcept nogil:
    cdef Completion completion
    memset(&completion, 0, sizeof(completion))
    completion.kind, completion.id, completion.status = kind, id, status
    return completion
