"""A link that shares one stream with the connection's control bytes.

The stream is cut into records, each of data or of control. Sending has a lock of its own, so the
control thread can send however long the endpoint stays locked.
"""
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memmove, memset
from posix.uio cimport iovec

from pyx.base.errors cimport fail_memory
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.locks cimport check_control_locked
from pyx.engine.core.wakeup cimport control_notify, control_start_probes
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_publish, atomic_set, atomic_swap
from pyx.includes.iovecs cimport Cursor, total_length
from pyx.includes.likelihood cimport likely, unlikely
from pyx.includes.linux cimport (
    pollfd, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_trylock, pthread_mutex_unlock,
)
from pyx.includes.transport_api cimport (
    SKIFF_MAX_PIECES, SKIFF_MAX_STRIPES, SKIFF_SEND_ALL_STABLE, SKIFF_WAKE_INPUT, SKIFF_WAKE_ROOM,
)

cdef enum:
    HEADER_SIZE = 4  # a record's length, plus IS_CONTROL
    IS_CONTROL = 1 << 30
    MAX_CONTROL_RECORD = 64
    SHORT_RECORD = 1024  # copying it behind its header costs less than sending two pieces
    INPUT_SIZE = (8 << 10) + HEADER_SIZE

# Once a record has been offered to the carrier, the rest of it must be the next bytes offered.
cdef struct Output:
    pthread_mutex_t lock
    bint released  # data may be sent
    int has_sent  # atomic
    uint32_t header
    size_t header_left, data_left  # of the record that is being sent
    int control_refused  # the carrier was too full for the control bytes; atomic
    size_t control_size
    char control[MUX_CONTROL]  # whole records, with their headers

cdef struct Input:
    size_t data_left  # of the record that is being received
    size_t start, end  # in the mux's buffer
    uint64_t received  # bytes of any kind; atomic
    uint64_t delivered  # bytes of data; atomic
    size_t control_size  # atomic
    char control[MUX_CONTROL]

cdef struct MuxState:
    const skiff_transport* table
    const skiff_transport* carrier
    void* link  # NULL once closed
    int references
    bint stripes_kept  # `stripes` is final
    void* stripes[SKIFF_MAX_STRIPES]
    Output output
    Input input
    char buffer[INPUT_SIZE]

# One for each carrier, never freed: an endpoint still reads its transport once its link has closed.
cdef struct MuxTransport:
    MuxTransport* next
    const skiff_transport* carrier
    skiff_transport transport

cdef MuxTransport* transports


cdef int select_pieces(Cursor cursor, size_t length, iovec* out) noexcept nogil:
    """Describes the next `length` bytes, or as many as leave space for one more piece."""
    cdef int count = 0
    while length > 0 and count < SKIFF_MAX_PIECES - 1:
        out[count] = iovec(<char*>cursor.piece.iov_base + cursor.offset,
                           min(cursor.piece.iov_len - cursor.offset, length))
        length -= out[count].iov_len
        count += 1
        cursor = Cursor(cursor.piece + 1, 0)
    return count


cdef inline void advance(Cursor* cursor, size_t length, const char* source) noexcept nogil:
    """Moves the cursor on. With a `source` it copies that to the bytes that it passes."""
    cdef size_t step
    while length > 0:
        step = min(cursor.piece.iov_len - cursor.offset, length)
        if source != NULL and step > 0:
            memcpy(<char*>cursor.piece.iov_base + cursor.offset, source, step)
            source += step
        length -= step
        cursor.offset += step
        if cursor.offset == cursor.piece.iov_len:
            cursor[0] = Cursor(cursor.piece + 1, 0)


# Sending

cdef ssize_t flush_control(MuxState* mux) noexcept nogil:
    """Sends the waiting control records. Positive unless the carrier is full or has failed."""
    cdef Output* output = &mux.output
    cdef ssize_t sent = 1
    cdef iovec piece
    while output.control_size > 0 and output.data_left == 0 and sent > 0:
        piece = iovec(&output.control[0], output.control_size)
        sent = mux.carrier.send(mux.link, &piece, 1, 0)
        if sent > 0:
            memmove(output.control, output.control + sent, output.control_size - sent)
            output.control_size -= sent
    atomic_publish(&output.control_refused, sent == 0)
    return sent


cdef ssize_t send_piece(MuxState* mux, const iovec* pieces, int count,
                        unsigned flags) noexcept nogil:
    """Sends some of the current record, after what is left of its header."""
    cdef Output* output = &mux.output
    cdef iovec selected[SKIFF_MAX_PIECES]
    cdef char record[HEADER_SIZE + SHORT_RECORD]
    cdef size_t length = min(total_length(pieces, count), output.data_left)
    selected[0] = iovec(<char*>&output.header + HEADER_SIZE - output.header_left,
                        output.header_left)
    if likely(output.header_left == HEADER_SIZE and count == 1 and length <= SHORT_RECORD):
        memcpy(record, &output.header, HEADER_SIZE)
        memcpy(record + HEADER_SIZE, pieces.iov_base, length)
        selected[0] = iovec(&record[0], HEADER_SIZE + length)
        return mux.carrier.send(mux.link, selected, 1, 0)
    if output.header_left > 0 and flags & SKIFF_SEND_ALL_STABLE:
        return mux.carrier.send(mux.link, selected, 1, 0)
    cdef int taken = select_pieces(Cursor(pieces, 0), length, selected + 1)
    if taken < count:
        flags &= SKIFF_SEND_ALL_STABLE  # the other flags apply to the last piece only
    if output.header_left > 0:
        return mux.carrier.send(mux.link, selected, 1 + taken, flags)
    return mux.carrier.send(mux.link, selected + 1, taken, flags)


cdef ssize_t send_data(MuxState* mux, const iovec* pieces, int count,
                       unsigned flags) noexcept nogil:
    cdef Output* output = &mux.output
    cdef ssize_t sent = flush_control(mux) if unlikely(output.control_size) else 1
    cdef size_t header_sent
    if unlikely(sent <= 0 or not output.released):
        return min(sent, 0)
    if output.data_left == 0:
        output.header = min(total_length(pieces, count), <size_t>IS_CONTROL - 1)
        output.header_left, output.data_left = HEADER_SIZE, output.header
    while True:
        sent = send_piece(mux, pieces, count, flags)
        if sent <= 0:
            return sent
        header_sent = min(<size_t>sent, output.header_left)
        output.header_left -= header_sent
        output.data_left -= sent - header_sent
        if <size_t>sent > header_sent:
            return sent - header_sent


cdef ssize_t mux_send(void* handle, const iovec* pieces, int count, unsigned flags) noexcept nogil:
    cdef MuxState* mux = <MuxState*>handle
    pthread_mutex_lock(&mux.output.lock)
    cdef ssize_t sent = send_data(mux, pieces, count, flags)
    if unlikely(mux.output.control_size) and sent > 0:
        flush_control(mux)
    pthread_mutex_unlock(&mux.output.lock)
    if unlikely(not atomic_get(&mux.output.has_sent)) and sent > 0:
        atomic_set(&mux.output.has_sent, True)
        control_start_probes()
    return sent


cdef bint mux_has_sent(Mux* handle) noexcept nogil:
    return atomic_swap(&(<MuxState*>handle).output.has_sent, False)


cdef void mux_send_control(Mux* handle, const char* bytes, size_t count,
                           bint must_queue) noexcept nogil:
    cdef MuxState* mux = <MuxState*>handle
    cdef Output* output = &mux.output
    cdef uint32_t header = IS_CONTROL + count
    if (pthread_mutex_lock(&output.lock) if must_queue
            else pthread_mutex_trylock(&output.lock)) != 0:
        return
    if count > 0 and output.control_size + HEADER_SIZE + count <= MUX_CONTROL:
        memcpy(output.control + output.control_size, &header, HEADER_SIZE)
        memcpy(output.control + output.control_size + HEADER_SIZE, bytes, count)
        output.control_size += HEADER_SIZE + count
    if mux.link != NULL:
        flush_control(mux)  # if it fails the stream has ended, and reading it will say so
    pthread_mutex_unlock(&output.lock)


cdef void mux_release(Mux* handle) noexcept nogil:
    cdef Output* output = &(<MuxState*>handle).output
    pthread_mutex_lock(&output.lock)
    output.released = True
    pthread_mutex_unlock(&output.lock)


# Receiving

cdef void store_control(Input* input, const char* bytes, size_t count) noexcept nogil:
    """Probes and their responses are repeated, so one that does not fit can be dropped."""
    if input.control_size + count <= MUX_CONTROL:
        memcpy(input.control + input.control_size, bytes, count)
        atomic_publish(&input.control_size, input.control_size + count)
        control_notify()


cdef inline int find_data(MuxState* mux) noexcept nogil:
    """Consumes the buffer's headers and control records, up to its next data."""
    cdef Input* input = &mux.input
    cdef uint32_t header
    while input.data_left == 0 and input.end - input.start >= HEADER_SIZE:
        memcpy(&header, mux.buffer + input.start, HEADER_SIZE)
        if likely(header < IS_CONTROL):
            input.data_left = header
            input.start += HEADER_SIZE
            continue
        header -= IS_CONTROL
        if header > MAX_CONTROL_RECORD:
            return protocol_error("a malformed record")
        if input.end - input.start < HEADER_SIZE + header:
            break
        store_control(input, mux.buffer + input.start + HEADER_SIZE, header)
        input.start += HEADER_SIZE + header
    return 0


cdef inline bint holds_data(const Input* input) noexcept nogil:
    return input.data_left > 0 and input.end > input.start


cdef ssize_t receive_some(MuxState* mux, Cursor* cursor, size_t wanted,
                          bint* drained) noexcept nogil:
    """Receives what is known to be data straight at the cursor, and returns how much that was. The
    rest goes to the buffer, which must hold no data."""
    cdef Input* input = &mux.input
    cdef iovec pieces[SKIFF_MAX_PIECES]
    cdef size_t direct = min(wanted, input.data_left), selected
    cdef int count = 0
    cdef bint fills_buffer = direct < wanted or wanted == 0
    if direct > 0:
        count = select_pieces(cursor[0], direct, pieces)
        selected = total_length(pieces, count)
        fills_buffer &= selected == direct
        direct = selected
    if unlikely(input.end > input.start):
        memmove(mux.buffer, mux.buffer + input.start, input.end - input.start)
    input.start, input.end = 0, input.end - input.start
    pieces[count] = iovec(&mux.buffer[input.end], INPUT_SIZE - input.end if fills_buffer else 0)
    cdef ssize_t received = mux.carrier.recv(mux.link, pieces, count + fills_buffer)
    drained[0] = received < <ssize_t>(direct + pieces[count].iov_len)
    if received <= 0:
        return received
    atomic_publish(&input.received, input.received + received)
    direct = min(direct, <size_t>received)
    input.end += received - direct
    advance(cursor, direct, NULL)
    return direct


cdef ssize_t mux_recv(void* handle, const iovec* pieces, int count) noexcept nogil:
    cdef MuxState* mux = <MuxState*>handle
    cdef Input* input = &mux.input
    cdef Cursor cursor = Cursor(pieces, 0)
    cdef size_t wanted = total_length(pieces, count), total = 0
    cdef ssize_t step = 0
    cdef bint drained = False
    if unlikely(atomic_get(&mux.output.control_refused)):
        mux_send_control(<Mux*>mux, NULL, 0, False)
    while total < wanted:
        step = find_data(mux)
        if likely(step == 0) and holds_data(input):
            step = min(wanted - total, input.data_left, input.end - input.start)
            advance(&cursor, step, mux.buffer + input.start)
            input.start += step
        elif drained:
            break
        elif likely(step == 0):
            step = receive_some(mux, &cursor, wanted - total, &drained)
        if unlikely(step < 0):
            break
        input.data_left -= step
        total += step
    if total == 0:
        return step
    atomic_publish(&input.delivered, input.delivered + total)
    # What came before a failure is good, and the failure is returned by the next call.
    return total


cdef int mux_poll(Mux* handle) noexcept nogil:
    cdef MuxState* mux = <MuxState*>handle
    # A peer could send control bytes for ever.
    cdef uint64_t limit = mux.input.received + INPUT_SIZE
    cdef bint drained = False
    cdef ssize_t result = find_data(mux)
    while result == 0 and not (drained or holds_data(&mux.input)) and mux.input.received < limit:
        result = receive_some(mux, NULL, 0, &drained) or find_data(mux)
    return result or holds_data(&mux.input)


cdef size_t mux_take_control(Mux* handle, char* bytes) noexcept nogil:
    cdef Input* input = &(<MuxState*>handle).input
    cdef size_t count = input.control_size
    memcpy(bytes, input.control, count)
    atomic_publish(&input.control_size, 0)
    return count


cdef bint mux_has_control(const Mux* handle) noexcept nogil:
    return atomic_get(&(<const MuxState*>handle).input.control_size) > 0


cdef uint64_t mux_received(const Mux* handle) noexcept nogil:
    return atomic_get(&(<const MuxState*>handle).input.received)


cdef uint64_t mux_delivered(const Mux* handle) noexcept nogil:
    return atomic_get(&(<const MuxState*>handle).input.delivered)


cdef int mux_arm(void* handle, unsigned wake, pollfd* wait) noexcept nogil:
    cdef MuxState* mux = <MuxState*>handle
    cdef bint holds_input = (wake & SKIFF_WAKE_INPUT
                             and (find_data(mux) < 0 or holds_data(&mux.input)))
    if wake & SKIFF_WAKE_INPUT and atomic_get(&mux.output.control_refused):
        wake |= SKIFF_WAKE_ROOM
    return mux.carrier.arm(mux.link, wake, wait) or holds_input


# Stripes

cdef bint mux_add_stripe(Mux* handle, uint32_t index, void* link) noexcept nogil:
    cdef MuxState* mux = <MuxState*>handle
    pthread_mutex_lock(&mux.output.lock)
    cdef bint fits = (mux.link != NULL and not mux.stripes_kept and index < SKIFF_MAX_STRIPES
                      and mux.stripes[index] == NULL)
    if fits:
        mux.stripes[index] = link
    pthread_mutex_unlock(&mux.output.lock)
    if not fits:
        mux.carrier.close(link)
    return fits


cdef int mux_keep_stripes(Mux* handle, uint64_t mask) noexcept nogil:
    cdef MuxState* mux = <MuxState*>handle
    cdef int count = 0, at
    pthread_mutex_lock(&mux.output.lock)
    mux.stripes_kept = True
    for at in range(SKIFF_MAX_STRIPES):
        link, mux.stripes[at] = mux.stripes[at], NULL
        if link != NULL and mask >> at & 1:
            mux.stripes[count] = link
            count += 1
            mask -= 1ULL << at
        elif link != NULL:
            mux.carrier.close(link)
    pthread_mutex_unlock(&mux.output.lock)
    return count if mask == 0 else -1


cdef void* mux_stripe(void* handle, int index) noexcept nogil:
    cdef MuxState* mux = <MuxState*>handle
    return mux.stripes[index] if mux.stripes_kept and index < SKIFF_MAX_STRIPES else NULL


# Creating and closing

cdef int mux_trim(void* handle) noexcept nogil:
    cdef MuxState* mux = <MuxState*>handle
    cdef int at = 0
    if mux.carrier.trim == NULL:
        return False
    while mux_stripe(mux, at) != NULL:
        mux.carrier.trim(mux.stripes[at])
        at += 1
    return mux.carrier.trim(mux.link)


cdef void mux_drop(Mux* handle) noexcept nogil:
    if handle != NULL and atomic_add(&(<MuxState*>handle).references, -1) == 0:
        free(handle)


cdef void mux_close(void* handle) noexcept nogil:
    cdef MuxState* mux = <MuxState*>handle
    mux_keep_stripes(<Mux*>mux, 0)
    pthread_mutex_lock(&mux.output.lock)
    mux.carrier.close(mux.link)
    mux.link = NULL
    pthread_mutex_unlock(&mux.output.lock)
    mux_drop(<Mux*>mux)


cdef const skiff_transport* transport_for(const skiff_transport* carrier) noexcept nogil:
    global transports
    cdef MuxTransport* table = transports
    while table != NULL and table.carrier != carrier:
        table = table.next
    if table != NULL:
        return &table.transport
    table = <MuxTransport*>calloc(1, sizeof(MuxTransport))
    if table == NULL:
        return NULL
    table.next, table.carrier, transports = transports, carrier, table
    cdef skiff_transport* ours = &table.transport
    ours.traits, ours.frames_name = carrier.traits, carrier.frames_name
    ours.send, ours.recv, ours.arm = mux_send, mux_recv, mux_arm
    ours.stripe, ours.trim, ours.close = mux_stripe, mux_trim, mux_close
    return ours


cdef Mux* mux_new(const skiff_transport* carrier, void* link) noexcept nogil:
    check_control_locked()
    cdef const skiff_transport* table = transport_for(carrier)
    cdef MuxState* mux = <MuxState*>malloc(sizeof(MuxState)) if table != NULL else NULL
    if mux == NULL:
        fail_memory()
        return NULL
    memset(mux, 0, sizeof(MuxState) - INPUT_SIZE)
    mux.table, mux.carrier, mux.link, mux.references = table, carrier, link, 2
    return <Mux*>mux


cdef const skiff_transport* mux_transport(const Mux* handle) noexcept nogil:
    return (<const MuxState*>handle).table


cdef const skiff_transport* mux_carrier(const Mux* handle) noexcept nogil:
    return (<const MuxState*>handle).carrier
