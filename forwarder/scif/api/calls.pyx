"""The functions of scif.h and skiff_scif.h. Each turns its arguments into a Request."""
from libc.errno cimport EACCES, EBUSY, EFAULT, EINVAL, EOPNOTSUPP, errno
from libc.stdint cimport uint16_t, uint64_t, uintptr_t
from libc.string cimport memcpy
from posix.types cimport off_t
from posix.unistd cimport close

from forwarder.scif.abi cimport SCIF_ACCEPT_SYNC, SCIF_SEND_BLOCK, scif_portID
from forwarder.scif.api.dispatch cimport api_call, api_return, epd_call
from forwarder.scif.base.checks cimport element_size
from forwarder.scif.base.nodes cimport has_gateway, list_nodes, load_settings
from forwarder.scif.base.ports cimport port_permitted
from forwarder.scif.base.syscall cimport Caller, call_depth, call_enter, call_leave, is_accessible
from forwarder.scif.core.endpoint cimport (
    DIRECT, PROXIED, Endpoint, check_connected, endpoint_release,
)
from forwarder.scif.core.table cimport (
    table_close, table_find, table_find_shm, table_lock, table_open, table_unlock,
)
from forwarder.scif.direct.fences cimport finish_own_transfers
from forwarder.scif.direct.rma cimport try_direct_copy
from forwarder.scif.memory.store_watch cimport take_store_race
from forwarder.scif.remote.gateway_client cimport gateway_open
from forwarder.scif.remote.gateway_connect cimport gateway_nodes
from forwarder.scif.remote.proxy_client cimport proxy_close_epd
from forwarder.scif.request cimport (
    ACCEPT, BIND, COMPARE_SWAP, CONNECT, FETCH_ADD, LISTEN, MARK, READ, RECV, REDUCE, REGISTER,
    SCALED, SEND, SIGNAL, UNREGISTER, VADDR, WAIT, WRITE, Opcode, Request, pack_address, request_of,
)
from pyx.includes.api cimport (
    SKIFF_COPY, SKIFF_MAX, skiff_endpoint, skiff_scalar, skiff_settings, skiff_settings_free,
)

cdef enum:
    MAX_FAST_PATH = 512


# Endpoints

cdef int open_endpoint() noexcept nogil:
    cdef skiff_settings* settings
    cdef Endpoint* endpoint
    cdef int result = load_settings(&settings)
    if result < 0:
        return result
    if has_gateway(settings):
        return gateway_open(settings)
    result = table_open(DIRECT, &endpoint)
    if result < 0:
        skiff_settings_free(settings)
    else:
        endpoint.settings = settings
        endpoint_release(endpoint)
    return result


cdef public int scif_open() noexcept nogil:
    cdef Caller caller = call_enter()
    return call_leave(open_endpoint(), caller)


cdef public int scif_close(int epd) noexcept nogil:
    cdef Caller caller = call_enter()
    cdef Endpoint* endpoint
    # in a signal handler: the interrupted call may hold locks, so the agent finishes
    if call_depth > 1:
        return call_leave(-errno if close(epd) < 0 else 0, caller)
    take_store_race()
    cdef int result = table_find(epd, True, &endpoint)
    if result == 0 and endpoint.route == PROXIED:
        proxy_close_epd(endpoint, epd)
    elif result == 0:
        finish_own_transfers(endpoint)  # even if a child keeps the endpoint open
        result = table_close(endpoint, epd)
    return call_leave(result or (-EBUSY if take_store_race() else 0), caller)


cdef public int scif_get_fd(int epd) noexcept nogil:
    return epd


cdef int get_nodes(uint16_t* nodes, int length, uint16_t* own) noexcept nogil:
    cdef skiff_settings* settings
    if (not is_accessible(own, sizeof(uint16_t), True)
            or (length > 0 and not is_accessible(nodes, sizeof(uint16_t), True))):
        return -EFAULT
    cdef int result = load_settings(&settings)
    if result == 0:
        result = (gateway_nodes if has_gateway(settings) else list_nodes)(
            settings, nodes, max(length, 0), own)
        skiff_settings_free(settings)
    return result


cdef public int scif_get_nodeIDs(uint16_t* nodes, int length, uint16_t* own) noexcept nogil:
    cdef Caller caller = call_enter()
    return call_leave(get_nodes(nodes, length, own), caller)


cdef public int scif_bind(int epd, uint16_t port) noexcept nogil:
    cdef Request req = request_of(BIND, 0)
    if not port_permitted(port):  # here, since a proxy would use its own privileges
        return api_return(epd, -EACCES)
    req.local = port
    return api_call(epd, &req)


cdef public int scif_listen(int epd, int backlog) noexcept nogil:
    cdef Request req = request_of(LISTEN, backlog)
    return api_call(epd, &req)


cdef public int scif_connect(int epd, scif_portID* target) noexcept nogil:
    cdef Request req = request_of(CONNECT, 0)
    if target == NULL:
        return api_return(epd, -EINVAL)
    req.remote = pack_address(target.node, target.port)
    return api_call(epd, &req)


cdef public int scif_accept(int epd, scif_portID* peer, int* accepted, int flags) noexcept nogil:
    cdef Request req = request_of(ACCEPT, flags)
    if peer == NULL or accepted == NULL or flags & ~SCIF_ACCEPT_SYNC:
        return api_return(epd, -EINVAL)
    if api_call(epd, &req) < 0:
        return -1
    peer[0] = scif_portID(node=req.values[0] >> 16, port=<uint16_t>req.values[0])
    accepted[0] = req.values[1]
    api_return(accepted[0], 0)  # updates the table, which may have this number as a closed epd's
    return 0


# Messages

cdef int send_or_recv(int epd, Opcode opcode, void* data, int length, int flags) noexcept nogil:
    cdef Request req = request_of(opcode, flags & SCIF_SEND_BLOCK)
    if length == 0:
        return api_return(epd, 0)
    if length < 0 or (flags and not req.flags):
        return api_return(epd, -EINVAL)
    req.options, req.local, req.length = VADDR, <uintptr_t>data, length
    return api_call(epd, &req)


cdef public int scif_send(int epd, void* data, int length, int flags) noexcept nogil:
    return send_or_recv(epd, SEND, data, length, flags)


cdef public int scif_recv(int epd, void* data, int length, int flags) noexcept nogil:
    return send_or_recv(epd, RECV, data, length, flags)


# Windows and transfers

cdef public off_t scif_register(int epd, void* address, size_t length, off_t offset, int protection,
                                int flags) noexcept nogil:
    cdef Request req = request_of(REGISTER, flags)
    req.local, req.length, req.remote = <uintptr_t>address, length, offset
    req.op = protection
    return api_call(epd, &req)


cdef public int scif_unregister(int epd, off_t offset, size_t length) noexcept nogil:
    cdef Request req = request_of(UNREGISTER, 0)
    req.remote, req.length = offset, length
    cdef Caller caller = call_enter()
    take_store_race()
    return call_leave(epd_call(epd, &req) or (-EBUSY if take_store_race() else 0), caller)


cdef bint try_fast_path(int epd, const Request* req) noexcept nogil:
    """Holds the table's lock throughout, which is quicker than taking a reference."""
    (&call_depth)[0] += 1
    table_lock()
    cdef Endpoint* endpoint = table_find_shm(epd)
    cdef bint copied = endpoint != NULL and try_direct_copy(endpoint, req)
    table_unlock()
    (&call_depth)[0] -= 1
    return copied


cdef inline int transfer(int epd, Opcode opcode, int options, uint64_t local, size_t length,
                         off_t remote, int flags) noexcept nogil:
    cdef Request req = request_of(opcode, flags)
    req.options, req.local, req.length, req.remote = options, local, length, remote
    if length <= MAX_FAST_PATH and not options and try_fast_path(epd, &req):
        return 0
    return api_call(epd, &req)


cdef public int scif_readfrom(int epd, off_t local, size_t length, off_t remote,
                              int flags) noexcept nogil:
    return transfer(epd, READ, 0, local, length, remote, flags)


cdef public int scif_writeto(int epd, off_t local, size_t length, off_t remote,
                             int flags) noexcept nogil:
    return transfer(epd, WRITE, 0, local, length, remote, flags)


cdef public int scif_vreadfrom(int epd, void* local, size_t length, off_t remote,
                               int flags) noexcept nogil:
    return transfer(epd, READ, VADDR, <uintptr_t>local, length, remote, flags)


cdef public int scif_vwriteto(int epd, void* local, size_t length, off_t remote,
                              int flags) noexcept nogil:
    return transfer(epd, WRITE, VADDR, <uintptr_t>local, length, remote, flags)


# Fences

cdef public int scif_fence_mark(int epd, int flags, int* mark) noexcept nogil:
    cdef Request req = request_of(MARK, flags)
    if api_call(epd, &req) < 0:
        return -1
    if mark == NULL:
        return call_leave(-EFAULT, call_enter())
    mark[0] = <int>req.values[0]
    return 0


cdef public int scif_fence_wait(int epd, int mark) noexcept nogil:
    cdef Request req = request_of(WAIT, mark)
    return api_call(epd, &req)


cdef public int scif_fence_signal(int epd, off_t local_offset, uint64_t local_value,
                                  off_t remote_offset, uint64_t remote_value,
                                  int flags) noexcept nogil:
    cdef Request req = request_of(SIGNAL, flags)
    req.local, req.values[0] = local_offset, local_value
    req.remote, req.values[1] = remote_offset, remote_value
    return api_call(epd, &req)


# The extensions of skiff_scif.h

cdef int write_fused(int epd, int options, uint64_t local, size_t length, off_t remote, int flags,
                     int op, int type, const skiff_scalar* scale) noexcept nogil:
    cdef Request req = request_of(WRITE, flags)
    if (not SKIFF_COPY <= op <= SKIFF_MAX or element_size(type) == 0
            or (op == SKIFF_COPY and scale != NULL)):
        return api_return(epd, -EINVAL)
    req.options, req.local, req.length, req.remote = options, local, length, remote
    req.op, req.type = op, type
    if scale != NULL:
        req.options |= SCALED
        memcpy(req.values, scale, element_size(type))
    return api_call(epd, &req)


cdef public int skiff_scif_writeto(int epd, off_t local, size_t length, off_t remote, int flags,
                                   int op, int type, const skiff_scalar* scale) noexcept nogil:
    return write_fused(epd, 0, local, length, remote, flags, op, type, scale)


cdef public int skiff_scif_vwriteto(int epd, void* local, size_t length, off_t remote, int flags,
                                    int op, int type, const skiff_scalar* scale) noexcept nogil:
    return write_fused(epd, VADDR, <uintptr_t>local, length, remote, flags, op, type, scale)


cdef int fetch(int epd, Request* req, off_t remote, int type, skiff_scalar* result) noexcept nogil:
    if element_size(type) == 0:
        return api_return(epd, -EINVAL)
    if result == NULL:
        return api_return(epd, -EFAULT)
    req.remote, req.type = remote, type
    if api_call(epd, req) < 0:
        return -1
    result.u64 = req.values[0]
    return 0


cdef public int skiff_scif_reduce(int epd, off_t remote, size_t length, int op, int type,
                                  skiff_scalar* result) noexcept nogil:
    cdef Request req = request_of(REDUCE, 0)
    if not SKIFF_COPY < op <= SKIFF_MAX:
        return api_return(epd, -EINVAL)
    req.length, req.op = length, op
    return fetch(epd, &req, remote, type, result)


cdef public int skiff_scif_fetch_add(int epd, off_t remote, int type, skiff_scalar operand,
                                     skiff_scalar* old) noexcept nogil:
    cdef Request req = request_of(FETCH_ADD, 0)
    req.length, req.values[0] = element_size(type), operand.u64
    return fetch(epd, &req, remote, type, old)


cdef public int skiff_scif_compare_swap(int epd, off_t remote, int type, skiff_scalar expected,
                                        skiff_scalar desired, skiff_scalar* old) noexcept nogil:
    cdef Request req = request_of(COMPARE_SWAP, 0)
    req.length, req.values[0], req.values[1] = element_size(type), desired.u64, expected.u64
    return fetch(epd, &req, remote, type, old)


cdef public skiff_endpoint* skiff_scif_endpoint(int epd) noexcept nogil:
    cdef Caller caller = call_enter()
    cdef Endpoint* endpoint
    cdef skiff_endpoint* link = NULL
    cdef int result = table_find(epd, True, &endpoint)
    if result == 0:
        result = check_connected(endpoint) if endpoint.route == DIRECT else -EOPNOTSUPP
        link = endpoint.link if result == 0 else NULL
        endpoint_release(endpoint)
    call_leave(result, caller)
    return link
