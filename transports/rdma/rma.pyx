"""RMA through verbs: registers windows, and posts RDMA reads and writes from any local memory.

There is no registration cache to go stale: a local buffer is registered for one transfer. That is
skipped if it lies in a window, can be sent inline, or is small enough for the bounce buffer.
"""
from libc.errno cimport EFAULT, EINTR, ENOMEM, EPERM, EPROTO, errno
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, strerror

from pyx.includes.api cimport SKIFF_CUDA, SKIFF_READ, SKIFF_READABLE, SKIFF_WRITABLE
from transports.common.channel cimport channel_error
from transports.common.host cimport engine, fail_memory
from transports.common.mr_table cimport (
    Registration, mr_table_add, mr_table_clear, mr_table_find, mr_table_remove,
)
from transports.rdma.device cimport fail_memlock
from transports.rdma.link cimport BOUNCE_SIZE, Pin, WorkRequest
from transports.rdma.queues cimport queues_add, queues_are_full
from transports.rdma.verbs cimport *

cdef enum:
    BOUNCE_THRESHOLD = 4096
    MAX_PINNED = 64 << 20  # with this much registered for transfers, the next one waits
    MIN_PIN = 256 << 10  # if even this cannot be locked, frames are faster

cdef struct PackedRkey:
    uint64_t address
    uint64_t rkey


cdef ibv_mr* register_mr(Link* link, void* memory, uint64_t length,
                         unsigned mr_access) noexcept nogil:
    cdef ibv_mr* mr = ibv_reg_mr(link.pd, memory, length, mr_access)
    while mr == NULL and errno == EINTR:
        mr = ibv_reg_mr(link.pd, memory, length, mr_access)
    return mr


cdef void deregister(void* link, void* mr) noexcept nogil:
    ibv_dereg_mr(<ibv_mr*>mr)


cdef Pin* add_pin(Link* link, ibv_mr* mr) noexcept nogil:
    cdef Pin* pin = <Pin*>malloc(sizeof(Pin))
    if pin == NULL:
        deregister(link, mr)
        return NULL
    pin[0] = Pin(NULL, mr, link.queued)
    (&link.last_pin.next if link.first_pin != NULL else &link.first_pin)[0] = pin
    link.last_pin = pin
    link.pinned += mr.length
    return pin


cdef void rma_unpin(Link* link, uint64_t retired) noexcept nogil:
    while link.first_pin != NULL and link.first_pin.until <= retired:
        pin, link.first_pin = link.first_pin, link.first_pin.next
        if pin == link.transfer_pin:
            link.transfer_pin = NULL
        link.pinned -= pin.mr.length
        deregister(link, pin.mr)
        free(pin)


cdef void rma_deregister_all(Link* link) noexcept nogil:
    mr_table_clear(&link.mr_table, deregister, link)


cdef int region_register(void* handle, const skiff_region* region, void* out) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef unsigned access = IBV_ACCESS_REMOTE_READ if region.access & SKIFF_READABLE else 0
    if region.access & SKIFF_WRITABLE:
        access |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE
    cdef ibv_mr* mr = register_mr(link, region.memory, region.length, access)
    if mr == NULL and region.kind == SKIFF_CUDA:
        return engine().fail(EPERM, "cannot register CUDA memory (%s); GPUDirect needs the kernel "
                             "module nvidia-peermem", strerror(errno))
    if mr == NULL:
        return fail_memlock(EPERM, "register the window")
    if mr_table_add(&link.mr_table, region, mr) < 0:
        deregister(link, mr)
        return -ENOMEM
    cdef PackedRkey key = PackedRkey(<uint64_t>region.memory, mr.rkey)
    memcpy(out, &key, sizeof(key))
    return sizeof(key)


cdef void region_deregister(void* handle, const skiff_region* region) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef ibv_mr* mr = <ibv_mr*>mr_table_remove(&link.mr_table, region)
    if mr != NULL and link.landed == link.started:
        deregister(link, mr)
    elif mr != NULL:
        add_pin(link, mr)  # it may be the local buffer of a transfer of ours


cdef int rkey_unpack(void* link, const void* key, size_t key_length, uint64_t length,
                     uint32_t access, skiff_reach* unpacked) noexcept nogil:
    if key_length != sizeof(PackedRkey):
        return engine().fail(EPROTO, "the peer sent a malformed key")
    cdef void* copy = malloc(sizeof(PackedRkey))
    if copy == NULL:
        return fail_memory()
    unpacked.native = <uint64_t>memcpy(copy, key, sizeof(PackedRkey))
    return 0


cdef void rkey_release(void* link, void* mapped, uint64_t native, uint64_t length) noexcept nogil:
    free(<void*>native)


cdef WorkRequest* add_request(Link* link, const skiff_access* access, void* local, uint64_t length,
                              uint32_t lkey) noexcept nogil:
    cdef const PackedRkey* key = <const PackedRkey*>access.native
    link.started += length
    cdef WorkRequest* work = queues_add(link, IBV_WR_RDMA_READ if access.kind == SKIFF_READ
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
    cdef char* buffer = link.bounce + position % BOUNCE_SIZE
    cdef WorkRequest* work = add_request(link, access, buffer, access.length, link.channel_mr.lkey)
    if access.kind == SKIFF_READ:
        work.destination = access.local
        link.bounced_reads += 1
    else:
        memcpy(buffer, access.local, access.length)
    return access.length


cdef int pin_for(Link* link, const skiff_access* access, uint64_t length) noexcept nogil:
    """Registers as much of the local buffer as it may. 0 means that earlier pins must end first."""
    cdef unsigned mr_access = IBV_ACCESS_LOCAL_WRITE if access.kind == SKIFF_READ else 0
    cdef ibv_mr* mr = NULL
    if link.pinned >= MAX_PINNED:
        return 0
    if access.length < access.local_run:
        length = min(access.local_run, max(length, <uint64_t>MAX_PINNED))
    while mr == NULL:
        mr = register_mr(link, access.local, length, mr_access)
        if mr == NULL and errno not in (ENOMEM, EPERM):
            return fail_memlock(EFAULT, "register a local buffer")
        if mr == NULL and link.pinned > 0:
            return 0
        if mr == NULL and length <= MIN_PIN:
            return fail_memlock(EPERM, "register a local buffer for rdma")
        length //= 2
    link.transfer_pin = add_pin(link, mr)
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
    add_request(link, access, access.local, length, link.transfer_pin.mr.lkey)
    link.transfer_pin.until = link.queued
    return length


cdef ssize_t rma_start(void* handle, const skiff_access* access) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef bint reading = access.kind == SKIFF_READ
    cdef uint64_t length = min(access.length, <uint64_t>link.max_message)
    if not access.follows:
        link.transfer_pin = NULL
    if link.channel.error or queues_are_full(link):
        return channel_error(&link.channel)
    if not (reading or access.on_device) and length <= link.max_inline:
        add_request(link, access, access.local, length, 0)
        return length
    cdef const Registration* window = mr_table_find(&link.mr_table, access.local, length)
    if window != NULL and reading and not window.region.access & SKIFF_WRITABLE:
        window = NULL
    if window == NULL and access.local_run <= BOUNCE_THRESHOLD and not access.on_device:
        return start_bounced(link, access)
    if reading and link.bounced_reads:
        return 0  # an earlier read's copy from the bounce buffer could overwrite this one
    if window == NULL:
        return start_pinned(link, access, length)
    add_request(link, access, access.local, length, (<ibv_mr*>window.handle).lkey)
    return length


cdef uint64_t rma_landed(void* link) noexcept nogil:
    return (<Link*>link).landed
