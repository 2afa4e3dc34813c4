"""RMA through verbs: registers windows, and posts RDMA reads and writes from any local memory.

A local buffer is registered for its one transfer, unless it lies in a window or in memory that the
engine keeps registered, can be sent inline, or is small enough for the bounce buffer.
"""
from libc.errno cimport EFAULT, ENOMEM, EPERM, EPROTO, errno
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, strerror

from pyx.includes.api cimport SKIFF_CUDA, SKIFF_READ, SKIFF_READABLE, SKIFF_WRITABLE
from transports.common.channel cimport channel_error
from transports.common.host cimport engine, fail_memory
from transports.common.mr_table cimport (
    Registration, mr_table_add, mr_table_clear, mr_table_find, mr_table_remove,
)
from transports.rdma.device cimport fail_memlock
from transports.rdma.link cimport BOUNCE_SIZE, PackedRkey, Pin, WorkRequest
from transports.rdma.notifications cimport (
    notification_attach, notifications_add, notifications_remove,
)
from transports.rdma.queues cimport queues_add, queues_are_full, queues_submit
from transports.rdma.registration cimport KeptBuffer, register_mr
from transports.rdma.verbs cimport *

cdef enum:
    BOUNCE_THRESHOLD = 256 << 10  # copying this much takes about as long as registering it
    PART_SIZE = 8 << 20  # the card moves one part while the next is being registered
    MAX_GAPS = 4  # a strided buffer is registered with its gaps, up to this many times its bytes
    MAX_PINNED = 64 << 20  # with this much registered for transfers, the next one waits
    MIN_PIN = 256 << 10  # if even this cannot be locked, frames are faster

# One of our windows.
cdef struct Exposed:
    ibv_mr* mr
    uint32_t notification


cdef void free_exposed(void* link, void* exposed) noexcept nogil:
    ibv_dereg_mr((<Exposed*>exposed).mr)
    free(exposed)


cdef Pin* add_pin(Link* link, ibv_mr* mr) noexcept nogil:
    cdef Pin* pin = <Pin*>malloc(sizeof(Pin))
    if pin == NULL:
        ibv_dereg_mr(mr)
        return NULL
    pin[0] = Pin(NULL, mr, link.queued)
    (&link.last_pin.next if link.first_pin != NULL else &link.first_pin)[0] = pin
    link.last_pin = pin
    link.pinned += mr.length
    return pin


cdef void rma_unpin(Link* link, uint64_t retired) noexcept nogil:
    while link.first_pin != NULL and link.first_pin.until <= retired:
        if link.first_pin == link.transfer_pin and link.extent_left > 0 and link.qp != NULL:
            break
        pin, link.first_pin = link.first_pin, link.first_pin.next
        if pin == link.transfer_pin:
            link.transfer_pin = NULL
        link.pinned -= pin.mr.length
        ibv_dereg_mr(pin.mr)
        free(pin)


cdef void rma_deregister_all(Link* link) noexcept nogil:
    mr_table_clear(&link.mr_table, free_exposed, link)
    free(link.notifications)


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
    cdef Exposed* exposed = <Exposed*>malloc(sizeof(Exposed))
    if exposed == NULL or mr_table_add(&link.mr_table, region, exposed) < 0:
        ibv_dereg_mr(mr)
        free(exposed)
        return fail_memory()
    exposed[0] = Exposed(mr, notifications_add(link, region.notification))
    cdef PackedRkey key = PackedRkey(<uint64_t>region.memory, mr.rkey, exposed.notification)
    memcpy(out, &key, sizeof(key))
    return sizeof(key)


cdef void region_deregister(void* handle, const skiff_region* region) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef Exposed* exposed = <Exposed*>mr_table_remove(&link.mr_table, region)
    if exposed == NULL:
        return
    notifications_remove(link, exposed.notification)
    if link.landed == link.started:
        ibv_dereg_mr(exposed.mr)
    else:
        add_pin(link, exposed.mr)  # it may be the local buffer of a transfer of ours
    free(exposed)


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
    link.extent_left -= min(length, link.extent_left)
    cdef WorkRequest* work = queues_add(link, IBV_WR_RDMA_READ if access.kind == SKIFF_READ
                                        else IBV_WR_RDMA_WRITE, local, <uint32_t>length, lkey)
    work.request.remote_addr, work.request.rkey = key.address + access.offset, key.rkey
    if access.kind == SKIFF_READ and not access.follows:
        work.request.send_flags |= IBV_SEND_FENCE  # a card may fetch two reads' bytes in any order
    if access.on_device:  # the processor copies what goes inline, and cannot read a GPU's memory
        work.request.send_flags &= ~IBV_SEND_INLINE
    if access.notified != NULL and length == access.length:
        access.notified[0] = notification_attach(link, work, key.notification)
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


cdef inline unsigned local_access(const skiff_access* access) noexcept nogil:
    return IBV_ACCESS_LOCAL_WRITE if access.kind == SKIFF_READ else 0


cdef bint suits_one_pin(const skiff_access* access) noexcept nogil:
    """Whether it is the first block of a large strided buffer, which is best registered whole."""
    return (not access.follows and access.local_run < access.total > BOUNCE_THRESHOLD
            and access.extent <= min(access.total * (1 + MAX_GAPS), <uint64_t>MAX_PINNED))


cdef void pin_extent(Link* link, const skiff_access* access) noexcept nogil:
    """If that fails, as when a gap is not mapped, the blocks go one by one."""
    cdef ibv_mr* mr = register_mr(link, <void*>access.extent_start, access.extent,
                                  local_access(access))
    link.transfer_pin = add_pin(link, mr) if mr != NULL else NULL
    link.extent_left = access.total if link.transfer_pin != NULL else 0


cdef int pin_for(Link* link, const skiff_access* access) noexcept nogil:
    """Registers as much of the local buffer as it may. 0 means that earlier pins must end first."""
    cdef ibv_mr* mr = NULL
    if link.pinned >= MAX_PINNED:
        return 0
    if queues_submit(link) < 0:
        return channel_error(&link.channel)
    cdef uint64_t length = min(access.local_run, <uint64_t>PART_SIZE)
    while mr == NULL:
        mr = register_mr(link, access.local, length, local_access(access))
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
    cdef int result = 1 if pinned_from(link, access.local) else pin_for(link, access)
    if result <= 0:
        return result
    length = min(length, pinned_from(link, access.local))
    add_request(link, access, access.local, length, link.transfer_pin.mr.lkey)
    link.transfer_pin.until = link.queued
    return length


cdef const ibv_mr* lasting_mr(Link* link, const skiff_access* access,
                              uint64_t length) noexcept nogil:
    cdef bint reading = access.kind == SKIFF_READ
    cdef const KeptBuffer* kept = <const KeptBuffer*>access.registration
    if kept != NULL and (kept.is_writable or not reading):
        return kept.mr
    cdef const Registration* window = mr_table_find(&link.mr_table, access.local, length)
    if window == NULL or (reading and not window.region.access & SKIFF_WRITABLE):
        return NULL
    return (<Exposed*>window.handle).mr


cdef ssize_t rma_start(void* handle, const skiff_access* access) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef bint reading = access.kind == SKIFF_READ
    cdef uint64_t length = min(access.length, <uint64_t>link.max_message)
    if not access.follows:
        link.transfer_pin, link.extent_left = NULL, 0
    if link.channel.error or queues_are_full(link):
        return channel_error(&link.channel)
    if not (reading or access.on_device) and length <= link.max_inline:
        add_request(link, access, access.local, length, 0)
        return length
    cdef const ibv_mr* mr = lasting_mr(link, access, length)
    if mr == NULL and suits_one_pin(access):
        if link.pinned >= MAX_PINNED or (reading and link.bounced_reads):
            return 0
        pin_extent(link, access)
    if (mr == NULL and access.local_run <= BOUNCE_THRESHOLD and not access.on_device
            and not pinned_from(link, access.local)):
        return start_bounced(link, access)
    if reading and link.bounced_reads:
        return 0  # an earlier read's copy from the bounce buffer could overwrite this one
    if mr == NULL:
        return start_pinned(link, access, length)
    add_request(link, access, access.local, length, mr.lkey)
    return length


cdef uint64_t rma_landed(void* link) noexcept nogil:
    return (<Link*>link).landed
