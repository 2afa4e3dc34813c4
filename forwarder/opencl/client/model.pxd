# The driver's objects. One lock covers them all; see objects.pxd.
from libc.stdint cimport int64_t, uint32_t, uint64_t

from forwarder.opencl.common.mail cimport Outbox
from forwarder.opencl.common.records cimport Bytes
from forwarder.opencl.protocol cimport Form, Notice, Order
from pyx.includes.api cimport SKIFF_MAX_TEXT


cdef enum:
    MAX_NODES = 64  # a set of them is a word

cdef struct Object:
    const void* dispatch  # first, for the loader
    int kind              # the error for a handle that is not of this kind
    int references        # the program's
    int holds             # those, and ours
    uint32_t slot
    uint64_t present      # the nodes that have made it
    void (*destroy)(void* object) noexcept nogil
    Callback* farewells   # the newest first

# A function of the program's. An event's has a status, and a context's may have a text.
cdef struct Callback:
    Callback* next
    Object* object
    void* function
    void* data
    int status
    char* text

# An order whose notices are yet to come. The last is DONE, even if its node is lost.
cdef struct Errand:
    Errand* next
    uint64_t id
    bint urgent
    void (*heard)(void* owner, const Notice* notice, const char* tail) noexcept nogil
    void* owner

# One platform of one daemon.
cdef struct Node:
    uint64_t bit
    const char* address
    const char* workspace
    Outbox outbox
    Bytes inbox
    uint64_t last_id, last_urgent_id
    Errand* oldest
    Errand* newest
    bint reading, ticking, lost
    bint inherited  # by a forked child, which will hear nothing from it
    int bell
    uint64_t unreachable  # the nodes from which it has failed to read
    char reason[SKIFF_MAX_TEXT]  # why it is lost

cdef struct Device:
    Object head
    Node* node
    Device* parent
    Bytes facts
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
    # Commands that have not been sent, and large transfers that have not ended.
    Command* first
    Command* last
    unsigned barrier_count  # among those
    Queue* next_busy
    bint busy, forgive
    unsigned pardons  # how often it has been forgiven

cdef struct Event:
    Object head
    Context* context
    Queue* queue      # NULL for a user event
    Command* command  # until it ends
    unsigned type
    int status
    bint urgent, cancelled
    unsigned pardons  # its queue's, when it was sent
    Callback* callbacks
    uint64_t times[4]

# A stretch of a memory object, up to `end`.
cdef struct Extent:
    size_t end
    uint64_t holders  # the nodes that have its present bytes; none before its first use

cdef struct Mapping:
    char* pointer
    bint written
    size_t origin[3]
    size_t region[3]

cdef struct Memory:
    Object head
    Context* context
    Memory* parent  # of a sub-buffer, or of an image on a buffer
    Memory* root    # itself, if it has no parent
    size_t offset, size  # within the root
    unsigned type
    uint64_t flags
    char* host_pointer
    Bytes mappings
    # An image's; its second and third sides may count layers. The pitches are those on the host.
    unsigned channel_order, channel_type
    size_t element, row_pitch, slice_pitch
    size_t sides[3]
    # A root's
    Bytes extents
    char* first_bytes  # what an extent with no holder has; NULL if that is undefined
    char* mirror       # where it is mapped, without a host pointer
    bint moving

cdef struct Sampler:
    Object head
    Context* context
    uint64_t modes[3]

# A program on one device.
cdef struct Build:
    Device* device
    uint32_t slot
    int status
    char* options
    Bytes facts, binary

cdef struct Program:
    Object head
    Context* context
    Form form
    Bytes code
    Build* builds
    unsigned build_count, kernel_count
    bint building, hides_parameters
    Routine* routines

# A kernel function on one device. The slot is 0 where the program was not built.
cdef struct Variant:
    uint32_t slot
    Bytes facts
    size_t largest_group, local_memory
    size_t required_group[3]

cdef enum Passing:
    UNKNOWN  # the driver does not say
    VALUE, LOCAL, BUFFER_HANDLE, IMAGE_HANDLE, SAMPLER_HANDLE

cdef struct Parameter:
    Passing passing
    bint read_only
    size_t accepted_size  # of a value; the driver has taken that

# A kernel function of a program. Arguments travel with each launch, so all its kernels share it.
cdef struct Routine:
    Routine* next
    char* name
    Variant* variants  # as the program's builds
    Variant* model     # the first that was built
    Parameter* parameters
    unsigned parameter_count

cdef struct Argument:
    int name  # BY_VALUE, BY_SLOT or BY_SIZE; 0 until it is set
    Bytes value

cdef struct Kernel:
    Object head
    Program* program
    Routine* routine
    Argument* arguments

# The host's side of a read or a write.
cdef struct Transfer:
    char* host  # NULL if the order moves nothing
    size_t width, rows, slices, row_pitch, slice_pitch
    bint reading
    char* packed
    bint moved  # a large one has succeeded
    Transfer* earlier_read
    Transfer* later_read
    Node* node
    Errand errand
    void (*ended)(void* owner, const Notice* notice) noexcept nogil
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
    Event* event  # NULL if nobody will ask
    unsigned type
    Order order
    Bytes tail
    Event** waits
    Use* uses
    unsigned wait_count, use_count
    Use* displacing  # a write over bytes that are elsewhere, and which stand if it fails
    Transfer transfer
    int moves, fault
    bint sent


cdef inline unsigned device_count(const Context* context) noexcept nogil:
    return context.devices.length // sizeof(Device*)


cdef inline Device** devices_of(const Context* context) noexcept nogil:
    return <Device**>context.devices.data
