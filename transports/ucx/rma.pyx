"""Remote keys, and put and get with them."""
from libc.errno cimport EFAULT, ENOMEM, EPERM, EPROTO
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from pyx.includes.api cimport SKIFF_READABLE, SKIFF_WRITABLE, SKIFF_WRITE
from transports.common.channel cimport channel_error
from transports.common.host cimport engine, fail_memory
from transports.common.mr_table cimport registry_add, registry_clear, registry_remove
from transports.contract cimport SKIFF_MAX_KEY
from transports.ucx.library cimport library_cause, library_fail
from transports.ucx.link cimport Remote, link_break
from transports.ucx.ucp cimport (
    UCP_MEM_MAP_PARAM_FIELD_ADDRESS, UCP_MEM_MAP_PARAM_FIELD_LENGTH, UCP_MEM_MAP_PARAM_FIELD_PROT,
    UCP_MEM_MAP_PROT_LOCAL_READ, UCP_MEM_MAP_PROT_LOCAL_WRITE, UCP_MEM_MAP_PROT_REMOTE_READ,
    UCP_MEM_MAP_PROT_REMOTE_WRITE, UCP_OP_ATTR_FIELD_CALLBACK, UCP_OP_ATTR_FIELD_MEMORY_TYPE,
    UCP_OP_ATTR_FIELD_USER_DATA, UCS_MEMORY_TYPE_HOST, UCS_OK, UCS_PTR_IS_ERR, UCS_PTR_STATUS,
    ucp_ep_flush_nbx, ucp_ep_rkey_unpack, ucp_get_nbx, ucp_mem, ucp_mem_map, ucp_mem_map_params_t,
    ucp_mem_unmap, ucp_put_nbx, ucp_request_free, ucp_request_param_t, ucp_rkey_buffer_release,
    ucp_rkey_destroy, ucp_rkey_pack, ucs_status_t,
)

cdef enum:
    LARGEST_PUT = 16 << 20  # so that a slow link shows progress
    # Where the owner sends a get's bytes, UCX does not count that as progress, so its thread would
    # doze off. New requests keep it awake.
    LARGEST_GET = 512 << 10
    MAX_LARGE_GETS = 4
    MAX_REQUESTS = 1024


cdef void unmap(void* handle, void* memory) noexcept nogil:
    cdef Link* link = <Link*>handle
    if memory != NULL:
        ucp_mem_unmap(link.ucx, link.context, <ucp_mem*>memory)


cdef int write_key(Link* link, ucp_mem* memory, uint64_t address, char* key) noexcept nogil:
    cdef void* packed
    cdef size_t length = 0
    cdef ucs_status_t status = ucp_rkey_pack(link.ucx, link.context, memory, &packed, &length)
    if status != UCS_OK:
        return library_fail(link.ucx, EPERM, "make a remote key", status)
    cdef bint fits = sizeof(address) + length <= SKIFF_MAX_KEY
    if fits:
        memcpy(key, &address, sizeof(address))
        memcpy(key + sizeof(address), packed, length)
    ucp_rkey_buffer_release(link.ucx, packed)
    if fits:
        return sizeof(address) + length
    return engine().fail(EPERM, "its remote key is too long; name fewer devices in UCX_NET_DEVICES")


cdef int region_expose(void* handle, const skiff_region* region, void* key) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef ucp_mem_map_params_t params
    cdef ucp_mem* memory
    if link.other_user:
        return engine().fail(EPERM, "the peer may be another user of this host, whom UCX cannot "
                             "keep within a window")
    if not link.has_rma:
        return engine().fail(EPERM, "UCX runs over TCP, where its puts and gets abort the owner if "
                             "their sender dies")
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
    cdef int length = write_key(link, memory, <uint64_t>region.memory, <char*>key)
    if length >= 0 and registry_add(&link.registry, region, memory) < 0:
        length = -ENOMEM
    if length < 0:
        unmap(link, memory)
    return length


cdef void region_conceal(void* link, const skiff_region* region) noexcept nogil:
    unmap(link, registry_remove(&(<Link*>link).registry, region))


cdef void regions_unmap(Link* link) noexcept nogil:
    registry_clear(&link.registry, unmap, link)


cdef int region_attach(void* handle, const void* key, size_t key_length, uint64_t length,
                       uint32_t access, skiff_reach* reach) noexcept nogil:
    cdef Link* link = <Link*>handle
    if key_length <= sizeof(uint64_t):
        return engine().fail(EPROTO, "the peer sent a malformed key")
    if link.channel.error or not link.has_rma:
        snprintf(reach.reason, sizeof(reach.reason), "put-get: %.400s",
                 <const char*>link.channel.reason if link.channel.error
                 else <const char*>"UCX runs over TCP here")
        return 0
    cdef Remote* remote = <Remote*>calloc(1, sizeof(Remote))
    if remote == NULL:
        return fail_memory()
    memcpy(&remote.address, key, sizeof(uint64_t))
    cdef ucs_status_t status = ucp_ep_rkey_unpack(link.ucx, link.ep,
                                                  <const char*>key + sizeof(uint64_t), &remote.key)
    if status != UCS_OK:
        snprintf(reach.reason, sizeof(reach.reason), "put-get: UCX cannot use the remote key: %s",
                 library_cause(link.ucx, status))
        free(remote)
        return 0
    remote.next, remote.place = link.remotes, &link.remotes
    if remote.next != NULL:
        remote.next.place = &remote.next
    link.remotes, reach.native = remote, <uint64_t>remote
    return 0


cdef void drop_key(Link* link, Remote* remote) noexcept nogil:
    if remote.key == NULL:
        return
    ucp_rkey_destroy(link.ucx, remote.key)
    remote.key, remote.place[0] = NULL, remote.next
    if remote.next != NULL:
        remote.next.place = remote.place


cdef void region_detach(void* link, void* mapped, uint64_t native, uint64_t length) noexcept nogil:
    drop_key(<Link*>link, <Remote*>native)
    free(<Remote*>native)


cdef void regions_drop_keys(Link* link) noexcept nogil:
    """Keys must go before their worker, and the engine may detach later than that."""
    while link.remotes != NULL:
        drop_key(link, link.remotes)


cdef void on_end(void* request, ucs_status_t status, void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    link.requests -= 1
    link.completed += 1
    if status != UCS_OK:
        link_break(link, "a transfer failed in UCX", status)
    ucp_request_free(link.ucx, request)


cdef void describe_request(Link* link, ucp_request_param_t* params) noexcept nogil:
    params.op_attr_mask = (UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA
                           | UCP_OP_ATTR_FIELD_MEMORY_TYPE)
    params.on_end, params.user_data, params.memory_type = on_end, link, UCS_MEMORY_TYPE_HOST


cdef ssize_t access_start(void* handle, const skiff_access* access) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef const Remote* remote = <const Remote*>access.native
    cdef bint writing = access.kind == SKIFF_WRITE
    cdef size_t length = min(access.length, <uint64_t>(LARGEST_PUT if writing else LARGEST_GET))
    cdef uint64_t address = remote.address + access.offset
    cdef ucp_request_param_t params
    cdef void* request
    if link.channel.error or link.requests >= (MAX_REQUESTS if writing or length < LARGEST_GET // 4
                                               else MAX_LARGE_GETS):
        return channel_error(&link.channel)
    describe_request(link, &params)
    if writing:
        request = ucp_put_nbx(link.ucx, link.ep, access.local, length, address, remote.key, &params)
    else:
        request = ucp_get_nbx(link.ucx, link.ep, access.local, length, address, remote.key, &params)
    if UCS_PTR_IS_ERR(request):
        # Most often the buffer cannot be registered. If the link is at fault, frames will say so.
        return library_fail(link.ucx, EFAULT, "start a transfer", UCS_PTR_STATUS(request))
    link.requests += request != NULL
    link.unflushed |= writing
    link.started += length
    return length


cdef int access_submit(void* handle) noexcept nogil:
    """A put ends when its source is free again. Only a flush says that it has landed."""
    cdef Link* link = <Link*>handle
    cdef ucp_request_param_t params
    if link.channel.error or not link.unflushed:
        return channel_error(&link.channel)
    describe_request(link, &params)
    cdef void* request = ucp_ep_flush_nbx(link.ucx, link.ep, &params)
    if UCS_PTR_IS_ERR(request):
        return link_break(link, "UCX cannot flush", UCS_PTR_STATUS(request))
    link.requests += request != NULL
    link.unflushed = False
    return 0


cdef uint64_t access_landed(void* handle) noexcept nogil:
    cdef Link* link = <Link*>handle
    if not (link.requests or link.unflushed or link.channel.error):
        link.landed = link.started
    return link.landed


cdef uint64_t access_completed(void* link) noexcept nogil:
    return (<Link*>link).completed
