"""Brings bytes to the node that needs them: from the node that has them, or at first from here."""
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from forwarder.opencl.cl cimport CL_OUT_OF_HOST_MEMORY, NODE_LOST
from forwarder.opencl.client.contexts cimport contexts_tell
from forwarder.opencl.client.exchange cimport abort_haul, flush_all, post
from forwarder.opencl.client.memory cimport make_present
from forwarder.opencl.client.model cimport Errand, Memory, Transfer, Use
from forwarder.opencl.client.nodes cimport living_nodes, node_in
from forwarder.opencl.client.residency cimport Gap, find_gap, note_copy
from forwarder.opencl.client.transfers cimport transfer_aim, transfer_prepare, transfer_start
from forwarder.opencl.common.records cimport Bytes, bytes_at, bytes_free, facts_add_text
from forwarder.opencl.protocol cimport (
    ADDRESS, FETCH, READY, RECEIVE, UNDELIVERED, WORKSPACE, Notice, Order, Verb, order_of,
)
from pyx.includes.api cimport SKIFF_MAX_TEXT

cdef struct Move:
    Command* command  # which holds the memory
    Memory* root
    Gap gap
    Node* source
    Node* sink
    Errand receiving, fetching
    int unanswered, fetch_status, receive_status
    Transfer transfer
    char* detour


cdef Order order_for(const Move* move, Verb verb) noexcept nogil:
    """An image has no stretches, so its gap is all of it."""
    cdef Order order = order_of(verb, move.root.context.head.slot)
    order.source.slot, order.region[0] = move.root.head.slot, move.gap.end - move.gap.start
    if move.root.element:
        memcpy(order.region, move.root.sides, sizeof(order.region))
    else:
        order.source.origin[0] = move.gap.start
    return order


cdef void finish(Move* move, int status) noexcept nogil:
    status = status or note_copy(move.root, move.gap, move.sink)
    if move.source == NULL or not move.source.lost:  # or else it tries another holder
        move.command.fault = move.command.fault or status
    move.command.moves -= 1
    move.root.moving = False
    free(move.detour)
    free(move)


# Through this process

cdef void start_leg(Move* move, Node* node, char* host, bint reading) noexcept nogil:
    cdef Order order = order_for(move, FETCH)
    transfer_aim(&move.transfer, host, reading, move.gap.end - move.gap.start, NULL, 0, 0)
    cdef int status = NODE_LOST if node.lost else transfer_prepare(&move.transfer)
    if status:
        finish(move, status)
        return
    move.transfer.ended, move.transfer.owner, move.transfer.errand.urgent = leg_ended, move, True
    transfer_start(&move.transfer, node, &order, NULL, NULL)


cdef void leg_ended(void* owner, const Notice* notice) noexcept nogil:
    cdef Move* move = <Move*>owner
    if move.transfer.reading and notice.status == 0:
        start_leg(move, move.sink, move.detour, False)
    else:
        finish(move, notice.status)


cdef void take_detour(Move* move) noexcept nogil:
    move.detour = <char*>malloc(move.gap.end - move.gap.start)
    if move.detour == NULL:
        finish(move, CL_OUT_OF_HOST_MEMORY)
    else:
        start_leg(move, move.source, move.detour, True)


# From node to node. The sink reads, so a source that was given up cannot write there later.

cdef void side_ended(Move* move) noexcept nogil:
    cdef char text[SKIFF_MAX_TEXT]
    move.unanswered -= 1
    if move.unanswered:
        return
    if move.receive_status != UNDELIVERED or move.source.lost:
        finish(move, move.receive_status or move.fetch_status)
        return
    # The address by which we know the source may mean nothing to the sink.
    move.sink.unreachable |= move.source.bit
    snprintf(text, sizeof(text), "the daemon at %s cannot reach the one at %s, so buffers go "
             "through this process", move.sink.address, move.source.address)
    contexts_tell(move.sink, text)
    take_detour(move)


cdef void hear_sink(void* owner, const Notice* notice, const char* tail) noexcept nogil:
    cdef Move* move = <Move*>owner
    if notice.kind == READY:
        return
    move.receive_status = notice.status
    if notice.status:
        abort_haul(move.source, move.fetching.id)
    side_ended(move)


cdef void hear_source(void* owner, const Notice* notice, const char* tail) noexcept nogil:
    cdef Move* move = <Move*>owner
    cdef Order receive = order_for(move, RECEIVE)
    cdef Bytes origin = bytes_at(NULL, 0)
    if notice.kind != READY:
        move.fetch_status = notice.status
        side_ended(move)
    elif move.sink.lost:
        abort_haul(move.source, move.fetching.id)
    elif move.receiving.heard == NULL:
        facts_add_text(&origin, ADDRESS, 0, move.source.address)
        facts_add_text(&origin, WORKSPACE, 0, move.source.workspace)
        receive.values[0], move.receiving = notice.values[0], Errand(NULL, 0, True, hear_sink, move)
        move.unanswered += 1
        post(move.sink, &receive, NULL, &origin, &move.receiving)
        bytes_free(&origin)


cdef void start(Move* move) noexcept nogil:
    cdef uint64_t holders = move.gap.holders & living_nodes()
    cdef Order fetch = order_for(move, FETCH)
    make_present(&move.root.head, move.sink)
    if not move.gap.holders:
        start_leg(move, move.sink, move.root.first_bytes + move.gap.start, False)
        return
    if not holders:
        finish(move, NODE_LOST)
        return
    move.source = node_in(holders)
    if move.sink.unreachable & move.source.bit:
        take_detour(move)
    else:
        move.fetching, move.unanswered = Errand(NULL, 0, True, hear_source, move), 1
        post(move.source, &fetch, NULL, NULL, &move.fetching)


cdef bint gather_memory(Command* command, Node* node) noexcept nogil:
    cdef bint gathered = True
    cdef Memory* root
    cdef Move* move
    cdef Use* use
    cdef Gap gap
    cdef unsigned at
    for at in range(command.use_count):
        use = &command.uses[at]
        root = (<Memory*>use.object).root if use.access else NULL
        if root == NULL or not (root.moving or find_gap(use, node, &gap)):
            continue
        gathered = False
        if root.moving:
            continue
        move = <Move*>calloc(1, sizeof(Move))
        if move == NULL:
            command.fault = CL_OUT_OF_HOST_MEMORY
            break
        move.command, move.root, move.gap, move.sink = command, root, gap, node
        command.moves += 1
        root.moving = True
        start(move)
        flush_all()
    return gathered
