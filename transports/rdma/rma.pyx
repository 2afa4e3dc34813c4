"""Registers windows, and reads and writes the peer's from any local memory.

A local buffer is registered for one transfer and no longer, so nothing can go stale. That is spared
for one that lies in a window, fits in the work request, or costs less to copy than to register.
"""
from libc.errno cimport EFAULT, EINTR, ENOMEM, EPERM, EPROTO, errno
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, strerror

from pyx.includes.api cimport SKIFF_CUDA, SKIFF_READ, SKIFF_READABLE, SKIFF_WRITABLE
from transports.common.channel cimport channel_error
from transports.common.host cimport engine, fail_memory
from transports.common.mr_table cimport (
    Registration, registry_add, registry_around, registry_clear, registry_remove,
)
from transports.rdma.device cimport fail_locking
from transports.rdma.link cimport BOUNCE_SIZE, Pin, Work
from transports.rdma.queues cimport queues_add, queues_are_full
from transports.rdma.verbs cimport (
    IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_READ, IBV_ACCESS_REMOTE_WRITE, IBV_SEND_FENCE,
    IBV_SEND_INLINE, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE, ibv_dereg_mr, ibv_mr, ibv_reg_mr,
)

cdef enum:
    MOST_BOUNCED = 4096
    PIN_BUDGET = 64 << 20  # with this much registered for transfers, the next one waits
    LEAST_PIN = 256 << 10  # with no room to lock even this, frames are faster

cdef struct Key:
    uint64_t address
    uint64_t rkey


cdef ibv_mr* pin_pages(Link* link, void* memory, uint64_t length, unsigned rights) noexcept nogil:
    cdef ibv_mr* mr = ibv_reg_mr(link.pd, memory, length, rights)
    while mr == NULL and errno == EINTR:
        mr = ibv_reg_mr(link.pd, memory, length, rights)
    return mr


cdef void deregister(void* link, void* mr) noexcept nogil:
    ibv_dereg_mr(<ibv_mr*>mr)


cdef Pin* pin_until_now(Link* link, ibv_mr* mr) noexcept nogil:
    cdef Pin* pin = <Pin*>malloc(sizeof(Pin))
    if pin == NULL:
        deregister(link, mr)
        return NULL
    pin[0] = Pin(NULL, mr, link.queued)
    (&link.last_pin.next if link.first_pin != NULL else &link.first_pin)[0] = pin
    link.last_pin = pin
    link.pinned += mr.length
    return pin


cdef void memory_unpin(Link* link, uint64_t retired) noexcept nogil:
    while link.first_pin != NULL and link.first_pin.until <= retired:
        pin, link.first_pin = link.first_pin, link.first_pin.next
        if pin == link.transfer_pin:
            link.transfer_pin = NULL
        link.pinned -= pin.mr.length
        deregister(link, pin.mr)
        free(pin)


cdef void memory_close(Link* link) noexcept nogil:
    registry_clear(&link.registry, deregister, link)


cdef int region_expose(void* handle, const skiff_region* region, void* out) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef unsigned access = IBV_ACCESS_REMOTE_READ if region.access & SKIFF_READABLE else 0
    if region.access & SKIFF_WRITABLE:
        access |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE
    cdef ibv_mr* mr = pin_pages(link, region.memory, region.length, access)
    if mr == NULL and region.kind == SKIFF_CUDA:
        return engine().fail(EPERM, "cannot register CUDA memory (%s); GPUDirect needs the kernel "
                             "module nvidia-peermem", strerror(errno))
    if mr == NULL:
        return fail_locking(EPERM, "register the window")
    if registry_add(&link.registry, region, mr) < 0:
        deregister(link, mr)
        return -ENOMEM
    cdef Key key = Key(<uint64_t>region.memory, mr.rkey)
    memcpy(out, &key, sizeof(key))
    return sizeof(key)


cdef void region_conceal(void* handle, const skiff_region* region) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef ibv_mr* mr = <ibv_mr*>registry_remove(&link.registry, region)
    if mr != NULL and link.landed == link.started:
        deregister(link, mr)
    elif mr != NULL:
        pin_until_now(link, mr)  # it may be the local buffer of a transfer of ours


cdef int region_attach(void* link, const void* key, size_t key_length, uint64_t length,
                       uint32_t access, skiff_reach* reach) noexcept nogil:
    if key_length != sizeof(Key):
        return engine().fail(EPROTO, "the peer sent a malformed key")
    cdef void* copy = malloc(sizeof(Key))
    if copy == NULL:
        return fail_memory()
    reach.native = <uint64_t>memcpy(copy, key, sizeof(Key))
    return 0


cdef void region_detach(void* link, void* mapped, uint64_t native, uint64_t length) noexcept nogil:
    free(<void*>native)


cdef Work* add(Link* link, const skiff_access* access, void* local, uint64_t length,
               uint32_t lkey) noexcept nogil:
    cdef const Key* key = <const Key*>access.native
    link.started += length
    cdef Work* work = queues_add(link, IBV_WR_RDMA_READ if access.kind == SKIFF_READ
                                 else IBV_WR_RDMA_WRITE, local, <uint32_t>length, lkey)
    work.request.remote_addr, work.request.rkey = key.address + access.offset, <uint32_t>key.rkey
    if access.kind == SKIFF_READ and not access.follows:
        work.request.send_flags |= IBV_SEND_FENCE  # a card may fetch two reads' bytes in any order
    if access.on_device:  # the processor copies what goes inline, and cannot read a GPU's memory
        work.request.send_flags &= ~IBV_SEND_INLINE
    return work


cdef ssize_t start_bounced(Link* link, const skiff_access* access) noexcept nogil:
    cdef uint64_t position = link.bounced
    if position % BOUNCE_SIZE + access.length > BOUNCE_SIZE:
        position += BOUNCE_SIZE - position % BOUNCE_SIZE
    if position + access.length - link.bounce_freed > BOUNCE_SIZE:
        return 0
    link.bounced = position + access.length
    cdef char* room = link.bounce + position % BOUNCE_SIZE
    cdef Work* work = add(link, access, room, access.length, link.own_memory.lkey)
    if access.kind == SKIFF_READ:
        work.destination = access.local
        link.bounced_reads += 1
    else:
        memcpy(room, access.local, access.length)
    return access.length


cdef int pin_for(Link* link, const skiff_access* access, uint64_t length) noexcept nogil:
    """Registers as much of the local buffer as it may. 0 means that earlier pins must end first."""
    cdef unsigned rights = IBV_ACCESS_LOCAL_WRITE if access.kind == SKIFF_READ else 0
    cdef ibv_mr* mr = NULL
    if link.pinned >= PIN_BUDGET:
        return 0
    if access.length < access.local_run:
        length = min(access.local_run, max(length, <uint64_t>PIN_BUDGET))
    while mr == NULL:
        mr = pin_pages(link, access.local, length, rights)
        if mr == NULL and errno not in (ENOMEM, EPERM):
            return fail_locking(EFAULT, "register a local buffer")
        if mr == NULL and link.pinned > 0:
            return 0
        if mr == NULL and length <= LEAST_PIN:
            return fail_locking(EPERM, "register a local buffer for rdma")
        length //= 2
    link.transfer_pin = pin_until_now(link, mr)
    return 1 if link.transfer_pin != NULL else fail_memory()


cdef uint64_t pinned_from(const Link* link, const void* local) noexcept nogil:
    if link.transfer_pin == NULL:
        return 0
    cdef const ibv_mr* mr = link.transfer_pin.mr
    cdef uint64_t offset = <const char*>local - <const char*>mr.addr
    return mr.length - offset if offset < mr.length else 0


cdef ssize_t start_pinned(Link* link, const skiff_access* access, uint64_t length) noexcept nogil:
    cdef int result = 1 if pinned_from(link, access.local) else pin_for(link, access, length)
    if result <= 0:
        return result
    length = min(length, pinned_from(link, access.local))
    add(link, access, access.local, length, link.transfer_pin.mr.lkey)
    link.transfer_pin.until = link.queued
    return length


cdef ssize_t access_start(void* handle, const skiff_access* access) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef bint reading = access.kind == SKIFF_READ
    cdef uint64_t length = min(access.length, <uint64_t>link.largest_message)
    if not access.follows:
        link.transfer_pin = NULL
    if link.channel.error or queues_are_full(link):
        return channel_error(&link.channel)
    if not (reading or access.on_device) and length <= link.inline_limit:
        add(link, access, access.local, length, 0)
        return length
    cdef const Registration* window = registry_around(&link.registry, access.local, length)
    if window != NULL and reading and not window.region.access & SKIFF_WRITABLE:
        window = NULL
    if window == NULL and access.local_run <= MOST_BOUNCED and not access.on_device:
        return start_bounced(link, access)
    if reading and link.bounced_reads:
        return 0  # one of those could be copied over this one
    if window == NULL:
        return start_pinned(link, access, length)
    add(link, access, access.local, length, (<ibv_mr*>window.handle).lkey)
    return length


cdef uint64_t access_landed(void* link) noexcept nogil:
    return (<Link*>link).landed
