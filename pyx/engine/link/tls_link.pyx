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

from pyx.base.errors cimport fail_memory
from pyx.base.keyfile cimport KEY_LENGTH
from pyx.base.tls cimport (
    TLS_OVERHEAD, TLS_RECORD, Medium, Tls, tls_derive_key, tls_free, tls_handshake, tls_new,
    tls_receive, tls_send, tls_set_medium, tls_trim,
)
from pyx.includes.iovecs cimport Cursor, total_length
from pyx.includes.linux cimport pollfd, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.stdc cimport explicit_bzero
from pyx.includes.transport_api cimport (
    SKIFF_LINK_PRIVATE, SKIFF_TOKEN_LENGTH, SKIFF_WAKE_INPUT, skiff_transport,
)

cdef enum:
    RECORDS = 11  # for one system call; they fill three of TCP's largest segments
    LARGE = RECORDS * (TLS_RECORD + TLS_OVERHEAD)
    SMALL = 512  # so many bytes need no buffer from the heap

# Records on their way out.
cdef struct Output:
    char* bytes
    size_t size, sent
    int count, gone
    size_t ends[RECORDS]
    size_t plain_sizes[RECORDS]
    size_t unreported  # bytes that have left, beyond what the engine has offered since
    bint filling
    char* large  # followed by room for one record's plain bytes
    char small[2 * SMALL + TLS_OVERHEAD]

# What has come, and OpenSSL has yet to take. Its own read-ahead moves all that for each record.
cdef struct Input:
    char* bytes
    size_t start, end
    bint drained  # the carrier has nothing more for this call
    bint starved  # nor has OpenSSL
    char* large
    char small[SMALL]

cdef struct Stream:
    const skiff_transport* carrier
    void* handle
    int stripes  # that follow this one, if it is the link's own
    pthread_mutex_t lock  # one thread may send while another receives
    Tls* tls
    bint secured
    Input input
    Output output
    unsigned char key[KEY_LENGTH]

cdef struct KeyContext:
    unsigned char token[SKIFF_TOKEN_LENGTH]
    uint32_t stream

cdef skiff_transport table


cdef ssize_t refill(Stream* stream, bint expects_much) noexcept nogil:
    cdef Input* input = &stream.input
    if expects_much and input.large == NULL:
        input.large = <char*>malloc(LARGE)
    input.bytes = input.large if input.large != NULL else &input.small[0]
    cdef iovec room = iovec(input.bytes, LARGE if input.large != NULL else SMALL)
    cdef ssize_t count = stream.carrier.recv(stream.handle, &room, 1)
    input.start, input.end, input.drained = 0, max(count, 0), count < <ssize_t>room.iov_len
    return count


cdef ssize_t read_carrier(void* context, char* data, size_t length) noexcept nogil:
    cdef Input* input = &(<Stream*>context).input
    cdef ssize_t count = input.end - input.start
    if count == 0 and not input.drained:
        count = refill(<Stream*>context, input.end > 0)
    count = min(count, <ssize_t>length)
    if count > 0:
        memcpy(data, input.bytes + input.start, count)
        input.start += count
    return count


cdef ssize_t write_carrier(void* context, const char* data, size_t length) noexcept nogil:
    cdef Stream* stream = <Stream*>context
    cdef iovec piece = iovec(<void*>data, length)
    cdef Output* output = &stream.output
    if not output.filling:
        return stream.carrier.send(stream.handle, &piece, 1, 0)
    if output.size + length > output.ends[output.count]:
        return -ENOMEM
    memcpy(output.bytes + output.size, data, length)
    output.size += length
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


cdef ssize_t encrypt(Stream* stream, const iovec* pieces, size_t left) noexcept nogil:
    cdef Output* output = &stream.output
    cdef Cursor cursor = Cursor(pieces, 0)
    cdef size_t capacity = LARGE if left > SMALL else SMALL + TLS_OVERHEAD, length
    cdef ssize_t result = 0
    if left > SMALL and output.large == NULL:
        output.large = <char*>malloc(LARGE + TLS_RECORD)
        if output.large == NULL:
            return fail_memory()
    output.bytes = output.large if left > SMALL else &output.small[0]
    output.size = output.sent = output.count = output.gone = 0
    output.filling = True
    while left > 0 and output.count < RECORDS and result >= 0:
        length = min(left, <size_t>TLS_RECORD)
        output.ends[output.count] = capacity
        result = tls_send(stream.tls, next_record(&cursor, length, output.bytes + capacity), length)
        output.ends[output.count], output.plain_sizes[output.count] = output.size, length
        output.count += result >= 0
        left -= length
    output.filling = False
    return min(result, 0)


cdef ssize_t flush(Stream* stream) noexcept nogil:
    """Until a whole record has left, or the carrier is full."""
    cdef Output* output = &stream.output
    cdef ssize_t sent = 1
    cdef iovec rest
    while output.unreported == 0 and sent > 0:
        rest = iovec(output.bytes + output.sent, output.size - output.sent)
        sent = stream.carrier.send(stream.handle, &rest, 1, 0)
        output.sent += max(sent, 0)
        while output.gone < output.count and output.ends[output.gone] <= output.sent:
            output.unreported += output.plain_sizes[output.gone]
            output.gone += 1
    return min(sent, 0)


cdef ssize_t tls_link_send(void* handle, const iovec* pieces, int count,
                           unsigned flags) noexcept nogil:
    cdef Stream* stream = <Stream*>handle
    cdef Output* output = &stream.output
    cdef size_t offered = total_length(pieces, count)
    cdef ssize_t result = 0
    pthread_mutex_lock(&stream.lock)
    if output.gone == output.count and output.unreported == 0:
        result = encrypt(stream, pieces, offered)
    result = result or flush(stream) or <ssize_t>min(output.unreported, offered)
    output.unreported -= max(result, 0)
    pthread_mutex_unlock(&stream.lock)
    return result


cdef ssize_t tls_link_recv(void* handle, const iovec* pieces, int count) noexcept nogil:
    cdef Stream* stream = <Stream*>handle
    cdef const iovec* end = pieces + count
    cdef size_t filled = 0
    cdef ssize_t total = 0, got = 1
    pthread_mutex_lock(&stream.lock)
    stream.input.drained = False
    if stream.input.starved:  # asking OpenSSL whether anything has come would cost more
        got = refill(stream, False)
    while pieces < end and got > 0:
        if filled == pieces.iov_len:
            pieces, filled = pieces + 1, 0
            continue
        got = tls_receive(stream.tls, <char*>pieces.iov_base + filled, pieces.iov_len - filled)
        filled += max(got, 0)
        total += max(got, 0)
        # OpenSSL holds one record at most, and has given all of it unless the piece is full.
        if (got > 0 and filled < pieces.iov_len and stream.input.drained
                and stream.input.start == stream.input.end):
            got = 0
    stream.input.starved = got == 0
    pthread_mutex_unlock(&stream.lock)
    # What came before the end of the stream is good, and the end is told again.
    return total if got >= 0 or (total > 0 and got == -ECONNRESET) else got


cdef int tls_link_arm(void* handle, unsigned wake, pollfd* wait) noexcept nogil:
    cdef Stream* stream = <Stream*>handle
    pthread_mutex_lock(&stream.lock)
    cdef bint holds_input = wake & SKIFF_WAKE_INPUT and not stream.input.starved
    pthread_mutex_unlock(&stream.lock)
    return stream.carrier.arm(stream.handle, wake, wait) or holds_input


cdef int tls_link_trim(void* handle) noexcept nogil:
    cdef Stream* stream = <Stream*>handle
    for _ in range(1 + stream.stripes):
        pthread_mutex_lock(&stream.lock)
        if stream.input.start == stream.input.end:
            free(stream.input.large)
            stream.input.large = NULL
        if stream.output.gone == stream.output.count:
            free(stream.output.large)
            stream.output.large = NULL
        tls_trim(stream.tls)
        pthread_mutex_unlock(&stream.lock)
        stream += 1
    return False


cdef int tls_link_establish(void* handle, pollfd* wait) noexcept nogil:
    """Both sides wait on their first unfinished stream, so one of them can always go on."""
    cdef Stream* stream = <Stream*>handle + (<Stream*>handle).stripes + 1
    cdef int result = 0, step
    while stream != handle:
        stream -= 1
        stream.input.drained = False
        step = 0 if stream.secured else tls_handshake(stream.tls)
        stream.secured = step == 0
        if step == -EAGAIN:
            stream.carrier.arm(stream.handle, SKIFF_WAKE_INPUT, wait)
        elif step < 0:
            return step
        result = result or step
    return result


cdef void* tls_link_stripe(void* handle, int index) noexcept nogil:
    return <Stream*>handle + 1 + index if index < (<Stream*>handle).stripes else NULL


cdef void tls_link_close(void* handle) noexcept nogil:
    cdef Stream* streams = <Stream*>handle
    cdef int at
    streams.carrier.close(streams.handle)
    for at in range(1 + streams.stripes):
        tls_free(streams[at].tls)
        free(streams[at].input.large)
        free(streams[at].output.large)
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
    return 0 if stream.tls != NULL else -ENOMEM


cdef Stream* put_inside(Handshake* handshake, int stripes) noexcept nogil:
    cdef const skiff_transport* carrier = handshake.transport
    cdef Stream* streams = <Stream*>calloc(1 + stripes, sizeof(Stream))
    cdef int at
    if streams == NULL:
        return NULL
    if table.send == NULL:
        table.traits, table.frames_name = SKIFF_LINK_PRIVATE, "tls"
        table.establish, table.close, table.stripe = (tls_link_establish, tls_link_close,
                                                      tls_link_stripe)
        table.send, table.recv, table.arm = tls_link_send, tls_link_recv, tls_link_arm
        table.trim = tls_link_trim
    streams.stripes = stripes
    for at in range(1 + stripes):
        streams[at].carrier = carrier
        streams[at].handle = carrier.stripe(handshake.link, at - 1) if at else handshake.link
    handshake.transport, handshake.link, handshake.live_tokens = &table, streams, 0
    return streams


cdef int tls_link_wrap(Handshake* handshake, bint listening) noexcept nogil:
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


cdef int tls_link_wrap_session(Handshake* handshake) noexcept nogil:
    cdef Stream* stream = put_inside(handshake, 0)
    if stream == NULL:
        return fail_memory()
    stream.tls, stream.secured, handshake.tls = handshake.tls, True, NULL
    tls_set_medium(stream.tls, Medium(read_carrier, write_carrier, stream))
    tls_trim(stream.tls)
    return 0
