# The driver's data structures. One lock protects them all; see objects.pxd.
from libc.stdint cimport int64_t, uint32_t, uint64_t

from forwarder.opencl.common.batch cimport TxQueue
from forwarder.opencl.common.serialize cimport Bytes, info_number
from forwarder.opencl.protocol cimport CodeKind, Completion, Request
from pyx.includes.api cimport SKIFF_MAX_TEXT


cdef enum:
    MAX_NODES = 64  # so that a set of nodes fits a uint64_t

cdef struct Object:
    const void* dispatch  # the ICD loader requires it first
    int kind  # KIND_MEMORY, KIND_QUEUE and so on
    int references  # held by the program
    int holds  # `references`, plus the driver's own
    uint32_t handle
    uint64_t present  # the nodes that have created it
    void (*destroy)(void* object) noexcept nogil
    Callback* destructors  # the newest first

# A callback of the program's. An event's has a `status`, and a context's error has a `text`.
cdef struct Callback:
    Callback* next
    Object* object
    void* function
    void* data
    int status
    char* text

# A request that awaits completions. Its last is always DONE, even if the node is lost.
cdef struct Rpc:
    Rpc* next
    uint64_t id
    bint urgent
    void (*on_completion)(void* owner, const Completion* completion,
                          const char* payload) noexcept nogil
    void* owner

# One platform of one daemon.
cdef struct Node:
    uint64_t bit
    const char* address
    const char* workspace
    TxQueue tx
    Bytes rx
    uint64_t last_id, last_urgent_id
    Rpc* oldest
    Rpc* newest
    bint reading, timer_running, lost
    bint inherited  # by a forked child, which gets no completions
    int wake_fd
    uint64_t unreachable  # the nodes from which it has failed to read
    char reason[SKIFF_MAX_TEXT]  # why it is lost

cdef struct Device:
    Object head
    Node* node
    Device* parent
    Bytes info
    size_t group_limits[3]
    size_t local_memory, alignment
    int64_t clock_offset  # from its clock to ours
    bint clock_known

cdef struct Context:
    Object head
    Context* next
    Bytes devices, properties, formats
    uint64_t nodes
    void* notify
    void* notify_data

cdef struct Queue:
    Object head
    Context* context
    Device* device
    uint64_t properties
    # Commands that have not been sent, and bulk transfers that have not completed.
    Command* first
    Command* last
    unsigned barrier_count  # among those
    Queue* next_busy
    bint busy, clear_error
    unsigned error_epoch  # counts the CLEAR_ERROR requests sent

cdef struct Event:
    Object head
    Context* context
    Queue* queue  # NULL for a user event
    Command* command  # until it completes
    unsigned type
    int status
    bint urgent, cancelled
    unsigned error_epoch  # its queue's, when the command was sent
    Callback* callbacks
    uint64_t times[4]

# A range of a memory object, from the previous extent's end to `end`.
cdef struct Extent:
    size_t end
    uint64_t holders  # the nodes that have its current bytes; 0 before its first use

cdef struct Mapping:
    char* pointer
    bint written
    size_t origin[3]
    size_t region[3]

cdef struct Memory:
    Object head
    Context* context
    Memory* parent  # of a sub-buffer, or of an image on a buffer
    Memory* root  # itself, if it has no parent
    size_t offset, size  # within the root
    unsigned type
    uint64_t flags
    char* host_pointer
    Bytes mappings
    # Images only. The second or third side may count layers. The pitches are the host's.
    unsigned channel_order, channel_type
    size_t element, row_pitch, slice_pitch
    size_t sides[3]
    # Roots only.
    Bytes extents
    char* initial_data  # the bytes of extents with no holder; NULL if undefined
    char* map_base  # the host memory for maps, if there is no host pointer
    bint migrating

cdef struct Sampler:
    Object head
    Context* context
    uint64_t modes[3]

# A program on one device.
cdef struct Build:
    Device* device
    uint32_t handle
    int status
    char* options
    Bytes info, binary

cdef struct Program:
    Object head
    Context* context
    CodeKind code_kind
    Bytes code
    Build* builds
    unsigned build_count, kernel_count
    bint building, hides_parameters
    KernelInfo* functions

# A kernel function on one device. The handle is 0 where the program was not built.
cdef struct Variant:
    uint32_t handle
    Bytes info
    size_t max_group, local_memory
    size_t required_group[3]

cdef enum ArgumentKind:
    UNKNOWN  # the native driver gives no argument info
    VALUE, LOCAL, BUFFER_OBJECT, IMAGE_OBJECT, SAMPLER_OBJECT

cdef struct Parameter:
    ArgumentKind kind
    bint read_only
    size_t accepted_size  # a value's size that the native driver has accepted

# A kernel function of a program. Arguments go with each launch, so all its cl_kernels share it.
cdef struct KernelInfo:
    KernelInfo* next
    char* name
    Variant* variants  # one for each of the program's builds
    Variant* first_variant  # the first that was built
    Parameter* parameters
    unsigned parameter_count

cdef struct Argument:
    int name  # BY_VALUE, BY_HANDLE or BY_SIZE; 0 until it is set
    Bytes value

cdef struct Kernel:
    Object head
    Program* program
    KernelInfo* function
    Argument* arguments

# The host's side of a read or a write.
cdef struct Transfer:
    char* host  # NULL if the request moves no data
    size_t width, rows, slices, row_pitch, slice_pitch
    bint reading
    char* packed
    bint bulk_done  # the RMA of a bulk transfer has succeeded
    Transfer* earlier_read
    Transfer* later_read
    Node* node
    Rpc rpc
    void (*ended)(void* owner, const Completion* completion) noexcept nogil
    void* owner

cdef enum:
    READS = 1
    WRITES = 2

cdef struct Use:
    Object* object
    int access
    size_t start, end  # within a memory object's root

cdef struct Command:
    Command* next
    Command* previous
    Queue* queue
    Event* event  # NULL if nothing will ask for the status
    unsigned type
    Request request
    Bytes payload
    Event** waits
    Use* uses
    Use operands[2]  # holds the uses while it is prepared, unless it may have more
    unsigned wait_count, use_count
    Use* overwrite  # a write over bytes on another node, which stay valid if it fails
    Transfer transfer
    int migrations, error
    bint sent


cdef inline unsigned device_count(const Context* context) noexcept nogil:
    return context.devices.length // sizeof(Device*)


cdef inline Device** devices_of(const Context* context) noexcept nogil:
    return <Device**>context.devices.data


cdef inline int context_find(const Context* context, const Device* device) noexcept nogil:
    """The device's index in the context, or -1."""
    cdef unsigned at
    for at in range(device_count(context)):
        if devices_of(context)[at] == device:
            return at
    return -1


cdef inline uint64_t device_number(const Device* device, unsigned name) noexcept nogil:
    return info_number(&device.info, name, 0)
