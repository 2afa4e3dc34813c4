from libc.stdint cimport uint32_t, uint64_t

from forwarder.opencl.common.batch cimport TxQueue
from forwarder.opencl.common.serialize cimport Bytes
from forwarder.opencl.protocol cimport Request
from pyx.includes.api cimport skiff_listener, skiff_settings
from pyx.includes.linux cimport pthread_mutex_t
from pyx.includes.opencl cimport cl_command_queue, cl_event, cl_icd_dispatch, cl_platform_id


# The native object behind one of the client's handles.
cdef struct HandleEntry:
    int kind  # KIND_MEMORY, KIND_QUEUE and so on; 0 if unused
    int error  # why it could not be created; for a queue, why its commands now fail
    void* object
    cl_command_queue internal_queue  # a context's, for migrations
    uint64_t properties  # a queue's
    size_t element  # an image's pixel size; 0 for a buffer
    uint64_t charge  # bytes counted against memory_quota
    bint on_host  # a context: it uses host memory; a memory object: it has reserved some
    Request* retry  # a failed allocation, which each use tries again

# A command whose completion has not been sent.
cdef struct PendingCommand:
    uint64_t id
    cl_event event
    void* in_order_queue  # its queue, if that runs in order
    int error  # if not 0, the event is that of a marker which replaced the command
    int status
    bint urgent, armed, profiled
    char* staging
    size_t staged
    bint returns_data  # `staging` is sent with the completion
    void* bulk

# One client, on one of this machine's platforms.
cdef struct Session:
    skiff_listener* listener
    skiff_settings* settings
    cl_platform_id platform
    const cl_icd_dispatch* cl
    HandleEntry* handles
    uint32_t handle_count
    int nesting  # the depth of nested retries
    cl_command_queue unflushed

    pthread_mutex_t lock  # protects the fields below
    TxQueue tx
    Bytes pending, failures  # both sorted by id
    int urgent_count, unarmed_count
    uint64_t staged  # bytes of inline reads and writes; atomic
    int wakeups
    bint ended
    void* bulks
    int bulk_count  # includes those that have not started; atomic

# A received request, with its wait list and payload.
cdef struct Call:
    const Request* request
    const uint64_t* waits
    Bytes payload

# The arguments that every clEnqueue... call takes.
cdef struct EnqueueArgs:
    cl_command_queue queue
    unsigned count
    const cl_event* waits
    cl_event* event
