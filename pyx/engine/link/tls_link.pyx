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
from pyx.engine.core.locks cimport check_control_locked
from pyx.includes.iovecs cimport Cursor, total_length
from pyx.includes.linux cimport pollfd, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.stdc cimport explicit_bzero
from pyx.includes.transport_api cimport (
    SKIFF_LINK_PRIVATE, SKIFF_TOKEN_LENGTH, SKIFF_WAKE_INPUT, skiff_transport,
)

cdef enum:
    MAX_RECORDS = 11  # for one system call; they fill three of TCP's largest segments
    LARGE_BUFFER = MAX_RECORDS * (TLS_RECORD + TLS_OVERHEAD)
    SMALL_BUFFER = 512  # so many bytes need no buffer from the heap

# Records on their way out.
cdef struct Output:
    char* bytes
    size_t size, sent
    int count, records_sent
    size_t ends[MAX_RECORDS]  # where each record ends in `bytes`
    size_t plain_sizes[MAX_RECORDS]  # each record's size before encryption
    size_t unreported  # plain bytes that have left, but that no send has returned yet
    bint filling  # OpenSSL writes to `bytes`, and not to the carrier
    char* large  # followed by scratch space for one record's plain bytes
    char small[2 * SMALL_BUFFER + TLS_OVERHEAD]

# Received bytes that OpenSSL has yet to read. Its own read-ahead would move them for each record.
cdef struct Input:
    char* bytes
    size_t start, end
    bint drained  # the carrier has nothing more for this call
    bint exhausted  # OpenSSL has nothing more either, so only new bytes can help
    char* large
    char small[SMALL_BUFFER]

# A link is an array of these: the main stream, and then its stripes.
cdef struct Stream:
    const skiff_transport* carrier  # the transport under TLS
    void* handle
    int stripes  # how many follow, in the main stream only
    pthread_mutex_t lock  # one thread may send while another receives
    Tls* tls
    bint secured  # its TLS handshake has ended
    Input input
    Output output
    unsigned char key[KEY_LENGTH]

cdef struct KeyContext:
    unsigned char token[SKIFF_TOKEN_LENGTH]
    uint32_t stream

cdef skiff_transport tls_transport


# Sending

cdef ssize_t write_carrier(void* context, const char* data, size_t length) noexcept nogil:
    """OpenSSL's write callback."""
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


cdef const char* next_record(Cursor* cursor, size_t length, char* scratch) noexcept nogil:
    """The next record's plain bytes. They are gathered in `scratch` unless they lie in one
    piece."""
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
            memcpy(scratch + done, start, step)
        done += step
    return scratch


cdef ssize_t encrypt(Stream* stream, const iovec* pieces, size_t left) noexcept nogil:
    cdef Output* output = &stream.output
    cdef Cursor cursor = Cursor(pieces, 0)
    cdef size_t capacity = LARGE_BUFFER if left > SMALL_BUFFER else SMALL_BUFFER + TLS_OVERHEAD
    cdef size_t length
    cdef ssize_t result = 0
    if left > SMALL_BUFFER and output.large == NULL:
        output.large = <char*>malloc(LARGE_BUFFER + TLS_RECORD)
        if output.large == NULL:
            return fail_memory()
    output.bytes = output.large if left > SMALL_BUFFER else &output.small[0]
    output.size = output.sent = output.count = output.records_sent = 0
    output.filling = True
    while left > 0 and output.count < MAX_RECORDS and result >= 0:
        length = min(left, <size_t>TLS_RECORD)
        output.ends[output.count] = capacity
        result = tls_send(stream.tls, next_record(&cursor, length, output.bytes + capacity), length)
        output.ends[output.count], output.plain_sizes[output.count] = output.size, length
        output.count += result >= 0
        left -= length
    output.filling = False
    return min(result, 0)


cdef ssize_t flush(Stream* stream) noexcept nogil:
    """Sends until a whole record has left, or the carrier is full."""
    cdef Output* output = &stream.output
    cdef ssize_t sent = 1
    cdef iovec unsent
    while output.unreported == 0 and sent > 0:
        unsent = iovec(output.bytes + output.sent, output.size - output.sent)
        sent = stream.carrier.send(stream.handle, &unsent, 1, 0)
        output.sent += max(sent, 0)
        while (output.records_sent < output.count
               and output.ends[output.records_sent] <= output.sent):
            output.unreported += output.plain_sizes[output.records_sent]
            output.records_sent += 1
    return min(sent, 0)


cdef ssize_t tls_link_send(void* handle, const iovec* pieces, int count,
                           unsigned flags) noexcept nogil:
    cdef Stream* stream = <Stream*>handle
    cdef Output* output = &stream.output
    cdef size_t offered = total_length(pieces, count)
    cdef ssize_t result = 0
    pthread_mutex_lock(&stream.lock)
    if output.records_sent == output.count and output.unreported == 0:
        result = encrypt(stream, pieces, offered)
    result = result or flush(stream) or <ssize_t>min(output.unreported, offered)
    output.unreported -= max(result, 0)
    pthread_mutex_unlock(&stream.lock)
    return result


# Receiving

cdef ssize_t refill(Stream* stream) noexcept nogil:
    cdef Input* input = &stream.input
    if input.end > 0 and input.large == NULL:  # bytes are arriving in a row
        input.large = <char*>malloc(LARGE_BUFFER)
    input.bytes = input.large if input.large != NULL else &input.small[0]
    cdef iovec space = iovec(input.bytes, LARGE_BUFFER if input.large != NULL else SMALL_BUFFER)
    cdef ssize_t count = stream.carrier.recv(stream.handle, &space, 1)
    input.start, input.end, input.drained = 0, max(count, 0), count < <ssize_t>space.iov_len
    return count


cdef ssize_t read_carrier(void* context, char* data, size_t length) noexcept nogil:
    """OpenSSL's read callback."""
    cdef Input* input = &(<Stream*>context).input
    cdef ssize_t count = input.end - input.start
    if count == 0 and not input.drained:
        count = refill(<Stream*>context)
    count = min(count, <ssize_t>length)
    if count > 0:
        memcpy(data, input.bytes + input.start, count)
        input.start += count
    return count


cdef ssize_t tls_link_recv(void* handle, const iovec* pieces, int count) noexcept nogil:
    cdef Stream* stream = <Stream*>handle
    cdef const iovec* end = pieces + count
    cdef size_t filled = 0
    cdef ssize_t total = 0, received = 1
    pthread_mutex_lock(&stream.lock)
    stream.input.drained = False
    while pieces < end and received > 0:
        if filled == pieces.iov_len:
            pieces, filled = pieces + 1, 0
            continue
        received = tls_receive(stream.tls, <char*>pieces.iov_base + filled, pieces.iov_len - filled)
        filled += max(received, 0)
        total += max(received, 0)
        # OpenSSL holds one record at most, and has given all of it unless the piece is full.
        if (received > 0 and filled < pieces.iov_len and stream.input.drained
                and stream.input.start == stream.input.end):
            received = 0
    stream.input.exhausted = received == 0
    pthread_mutex_unlock(&stream.lock)
    # What came before the end of the stream is good, and the end is returned by the next call.
    return total if received >= 0 or (total > 0 and received == -ECONNRESET) else received


cdef int tls_link_arm(void* handle, unsigned wake, pollfd* wait) noexcept nogil:
    cdef Stream* stream = <Stream*>handle
    pthread_mutex_lock(&stream.lock)
    cdef bint holds_input = wake & SKIFF_WAKE_INPUT and not stream.input.exhausted
    pthread_mutex_unlock(&stream.lock)
    return stream.carrier.arm(stream.handle, wake, wait) or holds_input


# Creating and closing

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


cdef int tls_link_trim(void* handle) noexcept nogil:
    cdef Stream* stream = <Stream*>handle
    for _ in range(1 + stream.stripes):
        pthread_mutex_lock(&stream.lock)
        if stream.input.start == stream.input.end:
            free(stream.input.large)
            stream.input.large = NULL
        if stream.output.records_sent == stream.output.count:
            free(stream.output.large)
            stream.output.large = NULL
        tls_trim(stream.tls)
        pthread_mutex_unlock(&stream.lock)
        stream += 1
    return False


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
    cdef KeyContext context
    memcpy(context.token, handshake.tokens[0], SKIFF_TOKEN_LENGTH)
    context.stream = index
    cdef int result = tls_derive_key(handshake.tls, &context, sizeof(context), stream.key)
    if result < 0:
        return result
    stream.tls = tls_new(Medium(read_carrier, write_carrier, stream), stream.key, listening)
    return 0 if stream.tls != NULL else -ENOMEM


cdef Stream* wrap_streams(Handshake* handshake, int stripes) noexcept nogil:
    check_control_locked()
    cdef const skiff_transport* carrier = handshake.transport
    cdef Stream* streams = <Stream*>calloc(1 + stripes, sizeof(Stream))
    cdef int at
    if streams == NULL:
        return NULL
    if tls_transport.send == NULL:
        tls_transport.traits, tls_transport.frames_name = SKIFF_LINK_PRIVATE, "tls"
        tls_transport.establish, tls_transport.close = tls_link_establish, tls_link_close
        tls_transport.send, tls_transport.recv = tls_link_send, tls_link_recv
        tls_transport.arm, tls_transport.stripe = tls_link_arm, tls_link_stripe
        tls_transport.trim = tls_link_trim
    streams.stripes = stripes
    for at in range(1 + stripes):
        streams[at].carrier = carrier
        streams[at].handle = carrier.stripe(handshake.link, at - 1) if at else handshake.link
    handshake.transport, handshake.link, handshake.live_tokens = &tls_transport, streams, 0
    return streams


cdef int tls_link_wrap(Handshake* handshake, bint listening) noexcept nogil:
    cdef const skiff_transport* carrier = handshake.transport
    cdef int stripes = 0, result = 0, at
    while carrier.stripe != NULL and carrier.stripe(handshake.link, stripes) != NULL:
        stripes += 1
    cdef Stream* streams = wrap_streams(handshake, stripes)
    if streams == NULL:
        return fail_memory()
    for at in range(1 + stripes):
        result = result or start_tls(&streams[at], handshake, at, listening)
    return result


cdef int tls_link_wrap_session(Handshake* handshake) noexcept nogil:
    cdef Stream* stream = wrap_streams(handshake, 0)
    if stream == NULL:
        return fail_memory()
    stream.tls, stream.secured, handshake.tls = handshake.tls, True, NULL
    tls_set_medium(stream.tls, Medium(read_carrier, write_carrier, stream))
    tls_trim(stream.tls)
    return 0
