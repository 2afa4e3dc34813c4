from libc.stdint cimport uint32_t, uint64_t

from forwarder.opencl.cl cimport cl_command_queue, cl_event, cl_icd_dispatch, cl_platform_id
from forwarder.opencl.common.mail cimport Outbox
from forwarder.opencl.common.records cimport Bytes
from forwarder.opencl.protocol cimport Order
from pyx.includes.api cimport skiff_listener, skiff_settings
from pyx.includes.linux cimport pthread_mutex_t


# One of the client's objects.
cdef struct Slot:
    int kind       # A_MEMORY, A_QUEUE and so on; 0 in an empty slot
    int fault      # why it could not be made; for a queue, why its commands now fail
    void* object
    cl_command_queue spare  # a context's
    uint64_t properties     # a queue's
    size_t element          # an image's; 0 for a buffer
    uint64_t charge         # against the quota
    bint on_host            # a context's memory is the host's; a memory object has reserved it
    Order* unmade           # for memory that could not be had, which each use asks for again

# A command whose end the client has yet to hear of.
cdef struct Entry:
    uint64_t id
    cl_event event
    void* ordered  # its queue, if that runs in order
    int fault      # not 0 if the event is only a marker in its place
    int status
    bint urgent, armed, profiled
    char* staging
    size_t staged
    bint brings  # the staging goes with the notice
    void* haul

# One client, on one of this machine's platforms.
cdef struct Session:
    skiff_listener* room
    skiff_settings* settings
    cl_platform_id platform
    const cl_icd_dispatch* cl
    Slot* slots
    uint32_t slot_count
    int nesting  # of slots that are being made again
    cl_command_queue unflushed

    pthread_mutex_t lock  # for the rest
    Outbox outbox
    Bytes entries, failures  # both by rising id
    int urgent_count, unarmed_count
    uint64_t staged  # bytes of small reads and writes; atomic
    int stirs
    bint ended
    void* hauls
    int haul_count  # with those that have not started; atomic

# An order as it came.
cdef struct Request:
    const Order* order
    const uint64_t* waits
    Bytes tail

# What every native enqueue takes.
cdef struct Enqueue:
    cl_command_queue queue
    unsigned count
    const cl_event* waits
    cl_event* event
