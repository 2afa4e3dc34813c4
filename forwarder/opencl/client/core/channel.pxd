from libc.stdint cimport uint64_t

from forwarder.opencl.client.core.types cimport Node, Rpc
from forwarder.opencl.common.serialize cimport Bytes
from forwarder.opencl.protocol cimport Request


cdef struct SyncRpc:
    Rpc rpc
    Node* node
    bint done
    int status
    uint64_t values[4]
    Bytes response  # the caller frees it

cdef extern int node_count() noexcept nogil
cdef extern Node* node_at(int index) noexcept nogil
# NULL if the table is full. The new node counts as lost until it has connected.
cdef extern Node* node_add(const char* address) noexcept nogil
cdef extern uint64_t living_nodes() noexcept nogil
# The first node of a set, which must not be empty.
cdef extern Node* node_in(uint64_t set) noexcept nogil

# Adds the request to the node's batch. If `rpc` is given, the node must not be lost.
cdef extern void post(Node* node, Request* request, const uint64_t* waits, const Bytes* payload,
                      Rpc* rpc) noexcept nogil
cdef extern void rpc_make_urgent(Node* node, Rpc* rpc) noexcept nogil
# Tells the node that nobody will use the window of that BULK_READ or BULK_WRITE.
cdef extern void bulk_abort(Node* node, uint64_t id) noexcept nogil
cdef extern void flush_all() noexcept nogil

# The next four release the lock while they wait. This one waits until something may have changed.
cdef extern void progress(Node* node, double timeout) noexcept nogil
cdef extern void rpc_start(Node* node, Request request, const Bytes* payload,
                           SyncRpc* call) noexcept nogil
cdef extern int rpc_wait(SyncRpc* call) noexcept nogil
# rpc_start and then rpc_wait. `response` may be NULL.
cdef extern int rpc_call(Node* node, Request request, const Bytes* payload,
                         Bytes* response) noexcept nogil

# Starts the thread that sends and receives while no caller does.
cdef extern int channel_start(Node* node) noexcept nogil
