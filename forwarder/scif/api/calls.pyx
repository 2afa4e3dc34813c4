"""The calls of scif.h, turned into orders."""
from libc.errno cimport EACCES, EBUSY, EFAULT, EINVAL, errno
from libc.stdint cimport uint16_t, uint64_t, uintptr_t
from posix.types cimport off_t
from posix.unistd cimport close

from forwarder.scif.abi cimport SCIF_ACCEPT_SYNC, SCIF_SEND_BLOCK, scif_portID
from forwarder.scif.api.dispatch cimport answer, carry_out, perform
from forwarder.scif.base.nodes cimport has_gateway, list_nodes, load_settings
from forwarder.scif.base.ports cimport port_permitted
from forwarder.scif.base.syscall cimport Caller, accessible, calls_under_way, commence, conclude
from forwarder.scif.core.endpoint cimport DIRECT, RELAYED, Endpoint, endpoint_release
from forwarder.scif.core.table cimport (
    table_close, table_find, table_lock, table_open, table_peek, table_unlock,
)
from forwarder.scif.direct.fences cimport finish_own_transfers
from forwarder.scif.direct.rma cimport copied_at_once
from forwarder.scif.memory.store_watch cimport take_disturbance
from forwarder.scif.remote.gateway_client cimport forwarded_open
from forwarder.scif.remote.gateway_connect cimport gateway_nodes
from forwarder.scif.remote.proxy_client cimport relayed_close
from forwarder.scif.request cimport (
    ACCEPT, BIND, CONNECT, LISTEN, MARK, PLAIN, READ, RECV, REGISTER, SEND, SIGNAL, UNREGISTER,
    WAIT, WRITE, Order, Verb, order_of, pack_address,
)
from pyx.includes.api cimport skiff_settings, skiff_settings_free

cdef enum:
    LONGEST_SHORTCUT = 512


# Endpoints

cdef int open_endpoint() noexcept nogil:
    cdef skiff_settings* settings
    cdef Endpoint* endpoint
    cdef int result = load_settings(&settings)
    if result < 0:
        return result
    if has_gateway(settings):
        return forwarded_open(settings)
    result = table_open(DIRECT, &endpoint)
    if result < 0:
        skiff_settings_free(settings)
    else:
        endpoint.settings = settings
        endpoint_release(endpoint)
    return result


cdef public int scif_open() noexcept nogil:
    cdef Caller caller = commence()
    return conclude(open_endpoint(), caller)


cdef public int scif_close(int epd) noexcept nogil:
    cdef Caller caller = commence()
    cdef Endpoint* endpoint
    if calls_under_way > 1:  # the interrupted call may hold locks, so the keeper does the rest
        return conclude(-errno if close(epd) < 0 else 0, caller)
    take_disturbance()
    cdef int result = table_find(epd, True, &endpoint)
    if result == 0 and endpoint.way == RELAYED:
        relayed_close(endpoint, epd)
    elif result == 0:
        finish_own_transfers(endpoint)  # even if a child goes on
        result = table_close(endpoint, epd)
    return conclude(result or (-EBUSY if take_disturbance() else 0), caller)


cdef public int scif_get_fd(int epd) noexcept nogil:
    return epd


cdef int get_nodes(uint16_t* nodes, int length, uint16_t* own) noexcept nogil:
    cdef skiff_settings* settings
    if not accessible(own, sizeof(uint16_t), True) or (
            length > 0 and not accessible(nodes, sizeof(uint16_t), True)):
        return -EFAULT
    cdef int result = load_settings(&settings)
    if result == 0:
        result = (gateway_nodes if has_gateway(settings) else list_nodes)(settings, nodes,
                                                                          max(length, 0), own)
        skiff_settings_free(settings)
    return result


cdef public int scif_get_nodeIDs(uint16_t* nodes, int length, uint16_t* own) noexcept nogil:
    cdef Caller caller = commence()
    return conclude(get_nodes(nodes, length, own), caller)


cdef public int scif_bind(int epd, uint16_t port) noexcept nogil:
    cdef Order order = order_of(BIND, 0)
    if not port_permitted(port):  # here, since another process may do the binding
        return answer(epd, -EACCES)
    order.local = port
    return perform(epd, &order)


cdef public int scif_listen(int epd, int backlog) noexcept nogil:
    cdef Order order = order_of(LISTEN, backlog)
    return perform(epd, &order)


cdef public int scif_connect(int epd, scif_portID* target) noexcept nogil:
    cdef Order order = order_of(CONNECT, 0)
    if target == NULL:
        return answer(epd, -EINVAL)
    order.remote = pack_address(target.node, target.port)
    return perform(epd, &order)


cdef public int scif_accept(int epd, scif_portID* peer, int* accepted, int flags) noexcept nogil:
    cdef Order order = order_of(ACCEPT, flags)
    if peer == NULL or accepted == NULL or flags & ~SCIF_ACCEPT_SYNC:
        return answer(epd, -EINVAL)
    if perform(epd, &order) < 0:
        return -1
    peer[0] = scif_portID(node=order.values[0] >> 16, port=<uint16_t>order.values[0])
    accepted[0] = order.values[1]
    answer(accepted[0], 0)  # the table may know a relayed one's number as a closed epd's
    return 0


# Messages

cdef int send_or_recv(int epd, Verb verb, void* data, int length, int flags) noexcept nogil:
    cdef Order order = order_of(verb, flags & SCIF_SEND_BLOCK)
    if length == 0:
        return answer(epd, 0)
    if length < 0 or (flags and not order.flags):
        return answer(epd, -EINVAL)
    order.traits, order.local, order.length = PLAIN, <uintptr_t>data, length
    return perform(epd, &order)


cdef public int scif_send(int epd, void* data, int length, int flags) noexcept nogil:
    return send_or_recv(epd, SEND, data, length, flags)


cdef public int scif_recv(int epd, void* data, int length, int flags) noexcept nogil:
    return send_or_recv(epd, RECV, data, length, flags)


# Windows and transfers

cdef public off_t scif_register(int epd, void* address, size_t length, off_t offset, int protection,
                                int flags) noexcept nogil:
    cdef Order order = order_of(REGISTER, flags)
    order.local, order.length, order.remote = <uintptr_t>address, length, offset
    order.op = protection
    return perform(epd, &order)


cdef public int scif_unregister(int epd, off_t offset, size_t length) noexcept nogil:
    cdef Order order = order_of(UNREGISTER, 0)
    order.remote, order.length = offset, length
    cdef Caller caller = commence()
    take_disturbance()
    return conclude(carry_out(epd, &order) or (-EBUSY if take_disturbance() else 0), caller)


cdef bint took_shortcut(int epd, const Order* order) noexcept nogil:
    """Holding the table throughout saves the atomic steps that would delay the store."""
    (&calls_under_way)[0] += 1
    table_lock()
    cdef Endpoint* endpoint = table_peek(epd)
    cdef bint copied = endpoint != NULL and copied_at_once(endpoint, order)
    table_unlock()
    (&calls_under_way)[0] -= 1
    return copied


cdef inline int transfer(int epd, Verb verb, int traits, uint64_t local, size_t length,
                         off_t remote, int flags) noexcept nogil:
    cdef Order order = order_of(verb, flags)
    order.traits, order.local, order.length, order.remote = traits, local, length, remote
    if length <= LONGEST_SHORTCUT and not traits and took_shortcut(epd, &order):
        return 0
    return perform(epd, &order)


cdef public int scif_readfrom(int epd, off_t local, size_t length, off_t remote,
                              int flags) noexcept nogil:
    return transfer(epd, READ, 0, local, length, remote, flags)


cdef public int scif_writeto(int epd, off_t local, size_t length, off_t remote,
                             int flags) noexcept nogil:
    return transfer(epd, WRITE, 0, local, length, remote, flags)


cdef public int scif_vreadfrom(int epd, void* local, size_t length, off_t remote,
                               int flags) noexcept nogil:
    return transfer(epd, READ, PLAIN, <uintptr_t>local, length, remote, flags)


cdef public int scif_vwriteto(int epd, void* local, size_t length, off_t remote,
                              int flags) noexcept nogil:
    return transfer(epd, WRITE, PLAIN, <uintptr_t>local, length, remote, flags)


# Fences

cdef public int scif_fence_mark(int epd, int flags, int* mark) noexcept nogil:
    cdef Order order = order_of(MARK, flags)
    if perform(epd, &order) < 0:
        return -1
    if mark == NULL:
        return conclude(-EFAULT, commence())
    mark[0] = <int>order.values[0]
    return 0


cdef public int scif_fence_wait(int epd, int mark) noexcept nogil:
    cdef Order order = order_of(WAIT, mark)
    return perform(epd, &order)


cdef public int scif_fence_signal(int epd, off_t local_offset, uint64_t local_value,
                                  off_t remote_offset, uint64_t remote_value,
                                  int flags) noexcept nogil:
    cdef Order order = order_of(SIGNAL, flags)
    order.local, order.values[0] = local_offset, local_value
    order.remote, order.values[1] = remote_offset, remote_value
    return perform(epd, &order)
