"""Long runs of frames travel as RDMA writes between the channel's large slots.

Most links never carry any, so the slots are made only once a message has filled a small one. If
either side cannot lock the memory, the small slots go on carrying everything.
"""
from libc.errno cimport EPROTO
from libc.stdint cimport uint64_t
from libc.string cimport memcpy
from posix.mman cimport (
    MADV_DONTFORK, MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, madvise, mmap,
    munmap,
)

from transports.common.channel cimport LARGE_SLOTS, LARGE_SLOT_SIZE, channel_fail
from transports.rdma.link cimport PackedRkey
from transports.rdma.queues cimport queues_add, queues_are_full, queues_submit
from transports.rdma.registration cimport optional_memory_add, optional_memory_remove, register_mr
from transports.rdma.verbs cimport *

cdef enum:
    SIZE = LARGE_SLOTS * LARGE_SLOT_SIZE


cdef ibv_mr* make_slots(Link* link, unsigned mr_access) noexcept nogil:
    cdef ibv_mr* mr = NULL
    if not optional_memory_add(SIZE):
        return NULL
    cdef void* memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    if memory != MAP_FAILED:
        madvise(memory, SIZE, MADV_DONTFORK)
        mr = register_mr(link, memory, SIZE, mr_access)
        if mr == NULL:
            munmap(memory, SIZE)
    if mr == NULL:
        optional_memory_remove(SIZE)
    return mr


cdef void free_slots(ibv_mr* mr) noexcept nogil:
    if mr != NULL:
        memory = mr.addr
        ibv_dereg_mr(mr)
        munmap(memory, SIZE)
        optional_memory_remove(SIZE)


cdef void large_slots_close(Link* link) noexcept nogil:
    free_slots(link.large_tx)
    free_slots(link.large_rx)


cdef void large_slots_open_rx(Link* link) noexcept nogil:
    if not link.is_large_rx_tried:
        link.large_rx = make_slots(link, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)
        link.is_large_rx_tried, link.owes_rkey = True, link.large_rx != NULL


cdef void large_slots_offer(Link* link) noexcept nogil:
    if queues_are_full(link):
        return
    # The card may fetch it at any time, so it lies where nothing else is ever put.
    cdef PackedRkey* offer = <PackedRkey*>link.channel.extra - 1
    offer[0] = PackedRkey(<uint64_t>link.large_rx.addr, link.large_rx.rkey, 0)
    work = queues_add(link, IBV_WR_SEND_WITH_IMM, offer, sizeof(PackedRkey), link.channel_mr.lkey)
    work.request.send_flags |= IBV_SEND_SOLICITED
    link.owes_rkey = False
    queues_submit(link)


cdef const char* large_slots_rx(Link* link, uint32_t immediate, uint32_t length) noexcept nogil:
    if link.large_rx != NULL and ntohl(immediate) < LARGE_SLOTS and length <= LARGE_SLOT_SIZE:
        return <char*>link.large_rx.addr + ntohl(immediate) * LARGE_SLOT_SIZE
    channel_fail(&link.channel, EPROTO, "the peer broke the protocol", "a message for no slot")
    return NULL


cdef void large_slots_open_tx(Link* link, const char* offer, uint32_t length) noexcept nogil:
    if length != sizeof(PackedRkey) or link.large_tx != NULL:
        channel_fail(&link.channel, EPROTO, "the peer broke the protocol", "a malformed rkey")
        return
    memcpy(&link.peer_large_rx, offer, sizeof(PackedRkey))
    link.large_tx = make_slots(link, 0)
    link.channel.large = <char*>link.large_tx.addr if link.large_tx != NULL else NULL


cdef WorkRequest* large_slots_transmit(Link* link, char* message, size_t length) noexcept nogil:
    cdef size_t offset = message - link.channel.large
    work = queues_add(link, IBV_WR_RDMA_WRITE_WITH_IMM, message, <uint32_t>length,
                      link.large_tx.lkey)
    work.request.imm_data = htonl(<uint32_t>(offset // LARGE_SLOT_SIZE))
    work.request.remote_addr = link.peer_large_rx.address + offset
    work.request.rkey = link.peer_large_rx.rkey
    return work
