"""RMA through UCX: registers windows, unpacks rkeys, and starts puts and gets."""
from libc.errno cimport EFAULT, ENOMEM, EPERM
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from pyx.includes.api cimport SKIFF_READABLE, SKIFF_WRITABLE, SKIFF_WRITE
from pyx.includes.transport_api cimport SKIFF_MAX_KEY
from transports.common.channel cimport channel_error
from transports.common.host cimport engine, fail_malformed, fail_memory
from transports.common.mr_table cimport mr_table_add, mr_table_clear, mr_table_remove
from transports.ucx.library cimport library_cause, library_fail
from transports.ucx.link cimport Rkey, link_fail
from transports.ucx.ucp cimport *

cdef enum:
    MAX_PIECE = 16 << 20  # so that a slow link shows progress
    MAX_REQUESTS = 1024


cdef void unmap(void* handle, void* memory) noexcept nogil:
    cdef Link* link = <Link*>handle
    if memory != NULL:
        ucp_mem_unmap(link.ucx, link.context, <ucp_mem*>memory)


cdef int pack_rkey(Link* link, ucp_mem* memory, uint64_t address, char* key) noexcept nogil:
    cdef void* packed
    cdef size_t length = 0
    cdef ucs_status_t status = ucp_rkey_pack(link.ucx, link.context, memory, &packed, &length)
    if status != UCS_OK:
        return library_fail(link.ucx, EPERM, "pack a remote key", status)
    cdef bint fits = sizeof(address) + length <= SKIFF_MAX_KEY
    if fits:
        memcpy(key, &address, sizeof(address))
        memcpy(key + sizeof(address), packed, length)
    ucp_rkey_buffer_release(link.ucx, packed)
    if fits:
        return sizeof(address) + length
    return engine().fail(EPERM, "the window's remote key is too long; name fewer devices in "
                         "UCX_NET_DEVICES")


cdef int region_register(void* handle, const skiff_region* region, void* key) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef ucp_mem_map_params_t params
    cdef ucp_mem* memory
    if link.other_user:
        return engine().fail(EPERM, "the peer may belong to another user of this host, and UCX "
                             "could not limit its access to the window")
    if not link.has_rma:
        return engine().fail(EPERM, "UCX runs over TCP, where a peer that died during a put or get "
                             "would crash the window's owner")
    params.field_mask = (UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH
                         | UCP_MEM_MAP_PARAM_FIELD_PROT)
    params.address, params.length = region.memory, region.length
    params.prot = UCP_MEM_MAP_PROT_LOCAL_READ
    if region.access & SKIFF_READABLE:
        params.prot |= UCP_MEM_MAP_PROT_REMOTE_READ
    if region.access & SKIFF_WRITABLE:
        params.prot |= UCP_MEM_MAP_PROT_LOCAL_WRITE | UCP_MEM_MAP_PROT_REMOTE_WRITE
    cdef ucs_status_t status = ucp_mem_map(link.ucx, link.context, &params, &memory)
    if status != UCS_OK:
        return library_fail(link.ucx, EPERM, "register the window", status)
    cdef int length = pack_rkey(link, memory, <uint64_t>region.memory, <char*>key)
    if length >= 0 and mr_table_add(&link.mr_table, region, memory) < 0:
        length = -ENOMEM
    if length < 0:
        unmap(link, memory)
    return length


cdef void region_deregister(void* link, const skiff_region* region) noexcept nogil:
    unmap(link, mr_table_remove(&(<Link*>link).mr_table, region))


cdef void rma_deregister_all(Link* link) noexcept nogil:
    mr_table_clear(&link.mr_table, unmap, link)


cdef int rkey_unpack(void* handle, const void* key, size_t key_length, uint64_t length,
                     uint32_t access, skiff_reach* unpacked) noexcept nogil:
    cdef Link* link = <Link*>handle
    if key_length <= sizeof(uint64_t):
        return fail_malformed("the peer's remote key")
    if link.channel.error or not link.has_rma:
        snprintf(unpacked.reason, sizeof(unpacked.reason), "put-get is not used, because %.400s",
                 <const char*>link.channel.reason if link.channel.error
                 else <const char*>"UCX runs over TCP here")
        return 0
    cdef Rkey* rkey = <Rkey*>calloc(1, sizeof(Rkey))
    if rkey == NULL:
        return fail_memory()
    memcpy(&rkey.address, key, sizeof(uint64_t))
    cdef ucs_status_t status = ucp_ep_rkey_unpack(link.ucx, link.ep,
                                                  <const char*>key + sizeof(uint64_t), &rkey.key)
    if status != UCS_OK:
        snprintf(unpacked.reason, sizeof(unpacked.reason),
                 "put-get is not used, because UCX cannot unpack the remote key: %s",
                 library_cause(link.ucx, status))
        free(rkey)
        return 0
    rkey.next, rkey.previous = link.rkeys, &link.rkeys
    if rkey.next != NULL:
        rkey.next.previous = &rkey.next
    link.rkeys, unpacked.native = rkey, <uint64_t>rkey
    return 0


cdef void destroy_rkey(Link* link, Rkey* rkey) noexcept nogil:
    if rkey.key == NULL:
        return
    ucp_rkey_destroy(link.ucx, rkey.key)
    rkey.key, rkey.previous[0] = NULL, rkey.next
    if rkey.next != NULL:
        rkey.next.previous = rkey.previous


cdef void rkey_release(void* link, void* mapped, uint64_t native, uint64_t length) noexcept nogil:
    destroy_rkey(<Link*>link, <Rkey*>native)
    free(<Rkey*>native)


cdef void rma_destroy_rkeys(Link* link) noexcept nogil:
    """Rkeys must be destroyed before their worker, and the engine may detach later than that."""
    while link.rkeys != NULL:
        destroy_rkey(link, link.rkeys)


cdef void on_end(void* request, ucs_status_t status, void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    link.requests -= 1
    link.completed += 1
    if status != UCS_OK:
        link_fail(link, "a transfer failed in UCX", status)
    ucp_request_free(link.ucx, request)


cdef void describe_request(Link* link, ucp_request_param_t* params) noexcept nogil:
    params.op_attr_mask = (UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA
                           | UCP_OP_ATTR_FIELD_MEMORY_TYPE)
    params.on_end, params.user_data, params.memory_type = on_end, link, UCS_MEMORY_TYPE_HOST


cdef ssize_t rma_start(void* handle, const skiff_access* access) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef const Rkey* rkey = <const Rkey*>access.native
    cdef bint writing = access.kind == SKIFF_WRITE
    cdef size_t length = min(access.length, <uint64_t>MAX_PIECE)
    cdef uint64_t address = rkey.address + access.offset
    cdef ucp_request_param_t params
    cdef void* request
    if link.channel.error or link.requests >= MAX_REQUESTS:
        return channel_error(&link.channel)
    describe_request(link, &params)
    if writing:
        request = ucp_put_nbx(link.ucx, link.ep, access.local, length, address, rkey.key, &params)
    else:
        request = ucp_get_nbx(link.ucx, link.ep, access.local, length, address, rkey.key, &params)
    if UCS_PTR_IS_ERR(request):
        # Most often the buffer cannot be registered. If the link is at fault, frames will say so.
        return library_fail(link.ucx, EFAULT, "start a transfer", UCS_PTR_STATUS(request))
    link.requests += request != NULL
    link.unflushed |= writing
    link.started += length
    return length


cdef int rma_submit(void* handle) noexcept nogil:
    """A put completes when its source can be reused. Only a flush shows that it has arrived."""
    cdef Link* link = <Link*>handle
    cdef ucp_request_param_t params
    if link.channel.error or not link.unflushed:
        return channel_error(&link.channel)
    describe_request(link, &params)
    cdef void* request = ucp_ep_flush_nbx(link.ucx, link.ep, &params)
    if UCS_PTR_IS_ERR(request):
        return link_fail(link, "UCX cannot flush", UCS_PTR_STATUS(request))
    link.requests += request != NULL
    link.unflushed = False
    return 0


cdef uint64_t rma_landed(void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    if not (link.requests or link.unflushed or link.channel.error):
        link.landed = link.started
    return link.landed


cdef uint64_t rma_completed(void* link) noexcept nogil:
    return (<Link*>link).completed
