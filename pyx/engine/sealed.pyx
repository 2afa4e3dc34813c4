"""A transport that carries another's streams in TLS.

A link on the handshake's socket goes on with the handshake's session. Any other starts a session
for each stream, with a key from that one.

Bytes count as sent only when their whole record has left, so nothing is held back in this process
that the engine does not know of.
"""
from libc.errno cimport EAGAIN, ECONNRESET, ENOMEM
from libc.stdint cimport uint32_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy
from posix.uio cimport iovec

from pyx.engine.errors cimport fail_memory
from pyx.engine.keyfile cimport KEY_LENGTH
from pyx.engine.model cimport INLINE_BUDGET
from pyx.engine.tls cimport (
    TLS_OVERHEAD, TLS_RECORD, Medium, Tls, tls_derive_key, tls_free, tls_handshake, tls_has_input,
    tls_new, tls_read_ahead, tls_receive, tls_send, tls_set_medium,
)
from pyx.linux cimport pollfd, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.stdc cimport explicit_bzero
from transports.contract cimport (
    SKIFF_LINK_PRIVATE, SKIFF_TOKEN_LENGTH, SKIFF_WAKE_INPUT, skiff_transport,
)

cdef enum:
    # For one system call. The engine offers at least this much again, if it did before.
    RECORDS = INLINE_BUDGET // TLS_RECORD
    SMALL = 512  # so many bytes need no buffer from the heap

# Records on their way out.
cdef struct Batch:
    char* bytes
    size_t size, sent
    int count, gone
    size_t ends[RECORDS]
    size_t plain_sizes[RECORDS]
    bint filling
    char small[2 * SMALL + RECORDS * TLS_OVERHEAD]

cdef struct Stream:
    const skiff_transport* carrier
    void* handle
    int stripes  # that follow this one, if it is the link's own
    pthread_mutex_t lock  # one thread may send on a stripe while another receives
    Tls* tls
    bint secured
    bint drained  # the carrier has nothing more for this call
    bint starved  # nor has OpenSSL
    Batch batch
    size_t first_start, first_end
    char first[SMALL]  # asking OpenSSL whether anything has come would cost more
    unsigned char key[KEY_LENGTH]

cdef struct KeyContext:
    unsigned char token[SKIFF_TOKEN_LENGTH]
    uint32_t stream

cdef struct Cursor:
    const iovec* piece
    size_t offset

cdef skiff_transport table


cdef ssize_t read_carrier(void* context, char* data, size_t length) noexcept nogil:
    cdef Stream* stream = <Stream*>context
    cdef iovec room = iovec(data, length)
    if stream.first_start < stream.first_end:
        length = min(length, stream.first_end - stream.first_start)
        memcpy(data, &stream.first[stream.first_start], length)
        stream.first_start += length
        return length
    cdef ssize_t count = 0 if stream.drained else stream.carrier.recv(stream.handle, &room, 1)
    stream.drained = count < <ssize_t>length
    return count


cdef ssize_t write_carrier(void* context, const char* data, size_t length) noexcept nogil:
    cdef Stream* stream = <Stream*>context
    cdef iovec piece = iovec(<void*>data, length)
    cdef Batch* batch = &stream.batch
    if not batch.filling:
        return stream.carrier.send(stream.handle, &piece, 1, 0)
    if batch.size + length > batch.ends[batch.count]:
        return -ENOMEM
    memcpy(batch.bytes + batch.size, data, length)
    batch.size += length
    return length


cdef const char* next_record(Cursor* cursor, size_t length, char* room) noexcept nogil:
    """Gathers it in the room, unless it lies in one piece."""
    cdef size_t done = 0, step
    while done < length:
        start = <const char*>cursor.piece.iov_base + cursor.offset
        step = min(cursor.piece.iov_len - cursor.offset, length - done)
        cursor.offset += step
        if cursor.offset == cursor.piece.iov_len:
            cursor[0] = Cursor(cursor.piece + 1, 0)
        if step == length:
            return start
        if step > 0:
            memcpy(room + done, start, step)
        done += step
    return room


cdef ssize_t fill_batch(Stream* stream, const iovec* pieces, int count) noexcept nogil:
    cdef Batch* batch = &stream.batch
    cdef Cursor cursor = Cursor(pieces, 0)
    cdef size_t left = 0, length
    cdef ssize_t result = 0
    cdef int at
    for at in range(count):
        left = min(left + pieces[at].iov_len, <size_t>RECORDS * TLS_RECORD)
    cdef size_t capacity = left + RECORDS * TLS_OVERHEAD
    batch.bytes = (&batch.small[0] if left <= SMALL
                   else <char*>malloc(capacity + min(left, <size_t>TLS_RECORD)))
    if batch.bytes == NULL:
        return fail_memory()
    batch.size = batch.sent = batch.count = batch.gone = 0
    batch.filling = True
    while left > 0 and result >= 0:
        length = min(left, <size_t>TLS_RECORD)
        batch.ends[batch.count] = capacity
        result = tls_send(stream.tls, next_record(&cursor, length, batch.bytes + capacity), length)
        batch.ends[batch.count], batch.plain_sizes[batch.count] = batch.size, length
        batch.count += 1
        left -= length
    batch.filling = False
    return min(result, 0)


cdef void end_batch(Batch* batch) noexcept nogil:
    if batch.bytes != &batch.small[0]:
        free(batch.bytes)
    batch.bytes = NULL


cdef ssize_t flush_batch(Stream* stream) noexcept nogil:
    cdef Batch* batch = &stream.batch
    cdef ssize_t taken = 0, sent = 1
    cdef iovec rest
    while taken == 0 and sent > 0:
        rest = iovec(batch.bytes + batch.sent, batch.size - batch.sent)
        sent = stream.carrier.send(stream.handle, &rest, 1, 0)
        batch.sent += max(sent, 0)
        while batch.gone < batch.count and batch.ends[batch.gone] <= batch.sent:
            taken += batch.plain_sizes[batch.gone]
            batch.gone += 1
    if batch.gone == batch.count:
        end_batch(batch)
    return taken or sent


cdef ssize_t sealed_send(void* handle, const iovec* pieces, int count,
                         unsigned flags) noexcept nogil:
    cdef Stream* stream = <Stream*>handle
    pthread_mutex_lock(&stream.lock)
    cdef ssize_t result = fill_batch(stream, pieces, count) if stream.batch.bytes == NULL else 0
    result = result or flush_batch(stream)
    pthread_mutex_unlock(&stream.lock)
    return result


cdef ssize_t read_first(Stream* stream) noexcept nogil:
    cdef iovec room = iovec(&stream.first[0], SMALL)
    cdef ssize_t count = stream.carrier.recv(stream.handle, &room, 1)
    stream.first_start, stream.first_end, stream.drained = 0, max(count, 0), count < SMALL
    return count


cdef inline bint may_have_more(Stream* stream) noexcept nogil:
    return (not stream.drained or stream.first_start < stream.first_end
            or tls_has_input(stream.tls))


cdef ssize_t sealed_recv(void* handle, const iovec* pieces, int count) noexcept nogil:
    cdef Stream* stream = <Stream*>handle
    cdef const iovec* end = pieces + count
    cdef size_t filled = 0
    cdef ssize_t total = 0, got = 1
    pthread_mutex_lock(&stream.lock)
    stream.drained = False
    if stream.starved:
        got = read_first(stream)
    while pieces < end and got > 0:
        if filled == pieces.iov_len:
            pieces, filled = pieces + 1, 0
            continue
        got = tls_receive(stream.tls, <char*>pieces.iov_base + filled, pieces.iov_len - filled)
        filled += max(got, 0)
        total += max(got, 0)
        if got > 0 and not may_have_more(stream):
            got = 0
    stream.starved = got == 0
    pthread_mutex_unlock(&stream.lock)
    # What came before the end of the stream is good, and the end is told again.
    return total if got >= 0 or (total > 0 and got == -ECONNRESET) else got


cdef int sealed_arm(void* handle, unsigned wake, pollfd* wait) noexcept nogil:
    cdef Stream* stream = <Stream*>handle
    pthread_mutex_lock(&stream.lock)
    cdef bint holds_input = wake & SKIFF_WAKE_INPUT and not stream.starved
    pthread_mutex_unlock(&stream.lock)
    return stream.carrier.arm(stream.handle, wake, wait) or holds_input


cdef int sealed_establish(void* handle, pollfd* wait) noexcept nogil:
    """Both sides wait on their first unfinished stream, so one of them can always go on."""
    cdef Stream* stream = <Stream*>handle + (<Stream*>handle).stripes + 1
    cdef int result = 0, step
    while stream != handle:
        stream -= 1
        stream.drained = False
        step = 0 if stream.secured else tls_handshake(stream.tls)
        stream.secured = step == 0
        if step == -EAGAIN:
            stream.carrier.arm(stream.handle, SKIFF_WAKE_INPUT, wait)
        elif step < 0:
            return step
        result = result or step
    return result


cdef void* sealed_stripe(void* handle, int index) noexcept nogil:
    return <Stream*>handle + 1 + index if index < (<Stream*>handle).stripes else NULL


cdef void sealed_close(void* handle) noexcept nogil:
    cdef Stream* streams = <Stream*>handle
    cdef int at
    streams.carrier.close(streams.handle)
    for at in range(1 + streams.stripes):
        tls_free(streams[at].tls)
        end_batch(&streams[at].batch)
        explicit_bzero(streams[at].key, KEY_LENGTH)
    free(streams)


cdef int start_tls(Stream* stream, Handshake* handshake, uint32_t index,
                   bint listening) noexcept nogil:
    cdef KeyContext purpose
    memcpy(purpose.token, handshake.tokens[0], SKIFF_TOKEN_LENGTH)
    purpose.stream = index
    cdef int result = tls_derive_key(handshake.tls, &purpose, sizeof(purpose), stream.key)
    if result < 0:
        return result
    stream.tls = tls_new(Medium(read_carrier, write_carrier, stream), stream.key, listening)
    if stream.tls == NULL:
        return -ENOMEM
    tls_read_ahead(stream.tls, RECORDS * (TLS_RECORD + TLS_OVERHEAD))
    return 0


cdef Stream* put_inside(Handshake* handshake, int stripes) noexcept nogil:
    cdef const skiff_transport* carrier = handshake.transport
    cdef Stream* streams = <Stream*>calloc(1 + stripes, sizeof(Stream))
    cdef int at
    if streams == NULL:
        return NULL
    if table.send == NULL:
        table.traits, table.frames_name = SKIFF_LINK_PRIVATE, "tls"
        table.establish, table.close, table.stripe = sealed_establish, sealed_close, sealed_stripe
        table.send, table.recv, table.arm = sealed_send, sealed_recv, sealed_arm
    streams.stripes = stripes
    for at in range(1 + stripes):
        streams[at].carrier = carrier
        streams[at].handle = carrier.stripe(handshake.link, at - 1) if at else handshake.link
    handshake.transport, handshake.link, handshake.live_tokens = &table, streams, 0
    return streams


cdef int seal_link(Handshake* handshake, bint listening) noexcept nogil:
    cdef const skiff_transport* carrier = handshake.transport
    cdef int stripes = 0, result = 0, at
    while carrier.stripe != NULL and carrier.stripe(handshake.link, stripes) != NULL:
        stripes += 1
    cdef Stream* streams = put_inside(handshake, stripes)
    if streams == NULL:
        return fail_memory()
    for at in range(1 + stripes):
        result = result or start_tls(&streams[at], handshake, at, listening)
    return result


cdef int seal_with_session(Handshake* handshake) noexcept nogil:
    cdef Stream* stream = put_inside(handshake, 0)
    if stream == NULL:
        return fail_memory()
    stream.tls, stream.secured, handshake.tls = handshake.tls, True, NULL
    tls_set_medium(stream.tls, Medium(read_carrier, write_carrier, stream))
    tls_read_ahead(stream.tls, RECORDS * (TLS_RECORD + TLS_OVERHEAD))
    return 0
