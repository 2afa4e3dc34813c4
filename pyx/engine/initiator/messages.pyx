"""Two-sided messages: both the sending and the receiving of them.

A message travels as fragments, each paid for with credit. So the receiver can always take them off
the link, and an unread message never holds up RMA.
"""
from libc.errno cimport EMSGSIZE, ENOMEM
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from pyx.base.errors cimport fail_memory
from pyx.base.settings.store cimport setting_number
from pyx.engine.core.endpoint cimport endpoint_changed, mailbox_can_recv, protocol_error
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_enqueue, op_finish, op_release, queue_finish, queue_remove
from pyx.engine.core.types cimport (
    OP_LAST_FRAGMENT, OP_STARTED, OP_STREAM, Chunk, Mailbox, RxFrame, queue_pop, queue_push,
)
from pyx.engine.core.wire cimport (
    FRAGMENT_CHARGE, FRAME_CREDIT, FRAME_FRAGMENT, FRAME_RETRACT, MAX_MESSAGE_BITS, Frame,
)
from pyx.engine.link.rx cimport rx_into
from pyx.engine.link.tx cimport tx_absorb, tx_frame, tx_is_ready
from pyx.includes.api cimport SKIFF_SEND
from pyx.includes.atomic cimport atomic_add
from pyx.includes.linux cimport ECANCELED
from pyx.memory.span cimport Span, contiguous

cdef enum:
    MAX_FRAGMENT = 1 << 20


cdef void mailbox_open(Endpoint* ep, uint64_t credit) noexcept nogil:
    """`credit` is the size of the peer's message buffer."""
    ep.mailbox.capacity = <uint64_t>setting_number(ep.settings, "message_buffer")
    ep.mailbox.credit = credit
    # Several fragments at a time keep a long message moving while credit travels back.
    ep.mailbox.fragment_limit = min(credit // 4, <uint64_t>MAX_FRAGMENT)


cdef void message_post(Endpoint* ep, Op* op) noexcept nogil:
    """A send or a receive."""
    check_locked(ep)
    if op.kind == SKIFF_SEND:
        queue_push(&ep.mailbox.sends, op)
        queue_fragments(ep)
        return
    queue_push(&ep.mailbox.receives, op)
    deliver_messages(ep)
    if ep.error:
        queue_finish(&ep.mailbox.receives, -ep.error)


cdef bint message_unqueue(Op* op) noexcept nogil:
    cdef Mailbox* mailbox = &op.endpoint.mailbox
    return queue_remove(&mailbox.sends if op.kind == SKIFF_SEND else &mailbox.receives, op)


# Sending

cdef void queue_fragments(Endpoint* ep) noexcept nogil:
    """Queues as many fragments of the waiting sends as the credit pays for."""
    check_locked(ep)
    cdef Mailbox* mailbox = &ep.mailbox
    cdef Op* message
    cdef Op* fragment
    cdef uint64_t left, length
    while mailbox.sends.head != NULL and mailbox.credit > FRAGMENT_CHARGE:
        message = mailbox.sends.head
        left = message.local.length - message.moved
        length = min(left, mailbox.credit - FRAGMENT_CHARGE, mailbox.fragment_limit)
        fragment = op_enqueue(ep, FRAME_FRAGMENT)
        if fragment == NULL:
            return
        fragment.parent = message
        fragment.local = contiguous(message.local.base + message.moved, length)
        fragment.remote.length = length
        fragment.offset = length if message.flags & OP_STREAM else left
        atomic_add(&message.references, 1)
        message.moved += length
        mailbox.credit -= length + FRAGMENT_CHARGE
        if mailbox.credit <= FRAGMENT_CHARGE:
            endpoint_changed(ep)
        if length == left:
            fragment.flags = OP_LAST_FRAGMENT
            message.flags |= OP_LAST_FRAGMENT
            ep.mailbox.sent += 1
            op_release(queue_pop(&mailbox.sends))


cdef int cancel_send(Op* message) noexcept nogil:
    """Fragments that are already queued still go, from a copy. Returns the message's result."""
    cdef Endpoint* ep = message.endpoint
    cdef Op* op = ep.initiator.in_flight.tail if ep.initiator.in_flight.head != NULL else NULL
    if op != NULL and op.parent == message and op.tx_end == ep.tx.accepted and not tx_absorb(ep):
        return fail_memory()
    op = ep.ops.queue.head
    while op != NULL:
        if op.parent == message:
            op.copy = <char*>malloc(op.local.length + 1)
            if op.copy == NULL:
                return fail_memory()
            op.local.base = <char*>memcpy(op.copy, op.local.base, op.local.length)
        op = op.next
    if message.flags & OP_LAST_FRAGMENT:
        return 0
    if message.moved > 0 and not message.flags & OP_STREAM:
        op_enqueue(ep, FRAME_RETRACT)
    return -ECANCELED


cdef int handle_credit(Endpoint* ep) noexcept nogil:
    ep.mailbox.credit += ep.rx_frame.header.length
    endpoint_changed(ep)
    queue_fragments(ep)
    return 0


# Receiving

cdef inline char* bytes_of(Chunk* chunk) noexcept nogil:
    return <char*>(chunk + 1)


cdef Chunk* chunk_new(uint64_t remaining, uint64_t length) noexcept nogil:
    cdef Chunk* chunk = <Chunk*>malloc(sizeof(Chunk) + length)
    if chunk != NULL:
        chunk[0] = Chunk(NULL, remaining, length, 0, 0, False)
    return chunk


cdef void drop_chunks(Mailbox* mailbox, Chunk** link, Chunk* end) noexcept nogil:
    """Frees the chunks from `link[0]` up to `end`. Their credit is then owed to the peer."""
    cdef Chunk* chunk
    while link[0] != end:
        chunk = link[0]
        link[0] = chunk.next
        if not chunk.prepaid:
            mailbox.owed += chunk.length - chunk.taken + FRAGMENT_CHARGE
        free(chunk)


cdef void mailbox_clear(Endpoint* ep) noexcept nogil:
    drop_chunks(&ep.mailbox, &ep.mailbox.head, NULL)


cdef Op* matching_recv(Endpoint* ep, uint64_t remaining) noexcept nogil:
    """The receive for a message with `remaining` bytes to come. Those that are too small fail."""
    cdef Op* op
    while ep.mailbox.receives.head != NULL:
        op = ep.mailbox.receives.head
        if op.flags & (OP_STARTED | OP_STREAM):
            return op
        op.remote.length = remaining
        if remaining <= op.local.length:
            op.flags |= OP_STARTED
            return op
        op_finish(queue_pop(&ep.mailbox.receives), -EMSGSIZE)
    return NULL


cdef void note_received(Endpoint* ep, Op* op, uint64_t length) noexcept nogil:
    op.moved += length
    if op.moved == op.remote.length:
        ep.mailbox.received += 1
        if ep.conn.detached:  # its other counts are in the listener's already
            atomic_add(&ep.conn.listener.ended_counters.messages_received, 1)
        op_finish(queue_pop(&ep.mailbox.receives), 0)


cdef void deliver_messages(Endpoint* ep) noexcept nogil:
    """Copies buffered bytes into the receives that are posted."""
    check_locked(ep)
    cdef Mailbox* mailbox = &ep.mailbox
    cdef Chunk* chunk
    cdef Op* op
    cdef uint64_t length
    while mailbox_can_recv(ep):
        chunk = mailbox.head
        op = matching_recv(ep, chunk.remaining - chunk.taken)
        if op == NULL:
            return
        length = min(chunk.filled - chunk.taken, op.remote.length - op.moved)
        memcpy(op.local.base + op.moved, bytes_of(chunk) + chunk.taken, length)
        chunk.taken += length
        if not chunk.prepaid:
            mailbox.owed += length
        if chunk.taken == chunk.length:
            drop_chunks(mailbox, &mailbox.head, chunk.next)
        endpoint_changed(ep)
        note_received(ep, op, length)


cdef int cancel_recv(Op* op) noexcept nogil:
    """Puts back the part of a message that the op has taken. Returns the op's result."""
    cdef Mailbox* mailbox = &op.endpoint.mailbox
    if op.moved == 0 or op.flags & OP_STREAM:
        return -ECANCELED
    cdef Chunk* chunk = chunk_new(op.remote.length, op.moved)
    if chunk == NULL:
        return fail_memory()
    memcpy(bytes_of(chunk), op.local.base, op.moved)
    chunk.filled, chunk.prepaid = op.moved, True
    chunk.next = mailbox.head
    if mailbox.head == NULL:
        mailbox.tail = chunk
    mailbox.head = chunk
    return -ECANCELED


cdef int fragment_begin(Endpoint* ep) noexcept nogil:
    """A fragment's `offset` is the number of bytes that its message still has to come."""
    cdef Mailbox* mailbox = &ep.mailbox
    cdef const Frame* frame = &ep.rx_frame.header
    mailbox.charged += frame.length + FRAGMENT_CHARGE
    if frame.length > min(frame.offset, mailbox.capacity) or mailbox.charged > mailbox.capacity:
        return protocol_error("a message beyond its credit")
    if frame.offset >> MAX_MESSAGE_BITS:
        return protocol_error("a message of 1 TiB or more")
    return 0


cdef int64_t fill_recv(Endpoint* ep, Op* op, uint64_t left) noexcept nogil:
    cdef int64_t moved = 0
    if left > 0:
        moved = rx_into(ep, &op.local, op.moved, min(left, op.remote.length - op.moved))
        if moved <= 0:
            return moved
    ep.mailbox.owed += moved + (FRAGMENT_CHARGE if <uint64_t>moved == left else 0)
    note_received(ep, op, moved)
    return moved


cdef int64_t fragment_step(Endpoint* ep) noexcept nogil:
    """Receives more of a fragment: straight into a posted receive, or else into a chunk."""
    cdef Mailbox* mailbox = &ep.mailbox
    cdef const RxFrame* rx_frame = &ep.rx_frame
    cdef uint64_t left = rx_frame.header.length - rx_frame.position
    cdef uint64_t remaining = rx_frame.header.offset - rx_frame.position
    cdef Op* op = matching_recv(ep, remaining) if mailbox.head == NULL else NULL
    if op != NULL:
        return fill_recv(ep, op, left)
    cdef Chunk* chunk = mailbox.tail
    if mailbox.head == NULL or chunk.filled == chunk.length:
        chunk = chunk_new(remaining, left)
        if chunk == NULL:
            return fail_memory()
        if mailbox.head == NULL:
            mailbox.head = chunk
        else:
            mailbox.tail.next = chunk
        mailbox.tail = chunk
    cdef Span buffer = contiguous(bytes_of(chunk), chunk.length)
    cdef int64_t moved = rx_into(ep, &buffer, chunk.filled, left) if left > 0 else 0
    if moved > 0 or left == 0:
        chunk.filled += moved
        endpoint_changed(ep)
        deliver_messages(ep)
    return moved


cdef int handle_retract(Endpoint* ep) noexcept nogil:
    """The sender has cancelled its last message part-way, so drop what has come of it."""
    cdef Mailbox* mailbox = &ep.mailbox
    cdef Chunk** unfinished = &mailbox.head
    cdef Chunk* chunk = mailbox.head
    cdef Op* op = mailbox.receives.head
    while chunk != NULL:
        if chunk.remaining == chunk.length:
            unfinished = &chunk.next
            mailbox.tail = chunk
        chunk = chunk.next
    drop_chunks(mailbox, unfinished, NULL)
    if op != NULL and not op.flags & OP_STREAM:
        op.flags &= ~OP_STARTED
        op.moved = 0
    endpoint_changed(ep)
    return 0


cdef int send_credit(Endpoint* ep) noexcept nogil:
    """Returns credit in large amounts, or at once to a sender that has run out."""
    cdef Mailbox* mailbox = &ep.mailbox
    cdef bint starved = mailbox.capacity - mailbox.charged <= FRAGMENT_CHARGE
    if mailbox.owed < (1u if starved else mailbox.capacity // 8) or not tx_is_ready(ep):
        return 0
    cdef Frame frame = Frame(FRAME_CREDIT, 0, 0, 0, 0, 0, mailbox.owed, 0)
    mailbox.charged -= mailbox.owed
    mailbox.owed = 0
    return 1 if tx_frame(ep, &frame, NULL, NULL, 0) == 0 else -ENOMEM
