"""TLS 1.3 with a pre-shared key, on OpenSSL: it authenticates both sides and encrypts."""
cimport pyx.includes.openssl as openssl
from libc.errno cimport EAGAIN, EBADMSG, ECONNRESET, EIO, EPROTO, ESHUTDOWN, errno
from libc.stdint cimport uint64_t
from libc.stdlib cimport atexit, calloc, free
from libc.string cimport memcmp, strlen

from pyx.base.errors cimport fail, fail_memory
from pyx.base.fork cimport FORK_TLS, fork_register
from pyx.base.keyfile cimport KEY_LENGTH
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_publish, atomic_replace, atomic_set
from pyx.includes.linux cimport EKEYREJECTED, MSG_NOSIGNAL, recv, sched_yield, send
from pyx.includes.openssl cimport BIO, BIO_METHOD, EVP_MD, SSL, SSL_CTX, SSL_SESSION
from pyx.includes.startup cimport at_load


# Whether this thread is in OpenSSL. A signal handler may exit or fork while it is.
cdef extern from * nogil:
    """
    static __thread int is_user;
    """
    int is_user

cdef enum:
    # AES-GCM is safe for about 2^24 records on one key, and OpenSSL does not count them.
    RECORDS_PER_KEY = 1 << 16

cdef enum:
    OPEN
    PAUSED
    STOPPED

cdef struct State:
    SSL* ssl
    Medium medium
    int failure  # the medium's
    bint read_blocked
    bint has_client_hello
    bint established
    bint mid_record  # OpenSSL may hold part of a record
    uint64_t records

cdef SSL_CTX* context
cdef BIO_METHOD* medium_method
cdef int users  # threads that are in OpenSSL
cdef int admission  # OPEN, PAUSED or STOPPED


cdef inline const char* identity() noexcept nogil:
    return "skiff"


# OpenSSL's own socket BIO raises SIGPIPE.
cdef ssize_t socket_write(void* socket, const char* data, size_t length) noexcept nogil:
    cdef ssize_t count = send(<int><size_t>socket, data, length, MSG_NOSIGNAL)
    return count if count >= 0 else -ECONNRESET


cdef ssize_t socket_read(void* socket, char* data, size_t length) noexcept nogil:
    cdef ssize_t count = recv(<int><size_t>socket, data, length, 0)
    return count if count > 0 else 0 if count < 0 and errno == EAGAIN else -ECONNRESET


cdef Medium medium_of_socket(int socket) noexcept nogil:
    return Medium(socket_read, socket_write, <void*><size_t>socket)


cdef int medium_write(BIO* bio, const char* data, int length) noexcept nogil:
    """Only a peer that breaks the protocol lets a medium fill up, so this never asks to retry."""
    cdef State* state = <State*>openssl.BIO_get_data(bio)
    cdef ssize_t count = state.medium.write(state.medium.context, data, length)
    if count <= 0:
        state.failure = state.failure or count or -ECONNRESET
    return count if count > 0 else -1


cdef int medium_read(BIO* bio, char* data, int length) noexcept nogil:
    cdef State* state = <State*>openssl.BIO_get_data(bio)
    cdef ssize_t count = state.medium.read(state.medium.context, data, length)
    openssl.BIO_clear_retry_flags(bio)
    if count == 0:
        state.read_blocked = True
        openssl.BIO_set_retry_read(bio)
    elif count < 0:
        state.failure = count
    else:
        state.mid_record = True
    return count if count > 0 else -1


cdef long medium_control(BIO* bio, int command, long number, void* pointer) noexcept nogil:
    return command == openssl.BIO_CTRL_FLUSH


cdef int keyed_session(SSL* ssl, SSL_SESSION** out) noexcept nogil:
    cdef const unsigned char* aes_128_gcm_sha256 = b"\x13\x01"
    cdef SSL_SESSION* session = openssl.SSL_SESSION_new()
    if (session != NULL
            and openssl.SSL_SESSION_set1_master_key(
                session, <const unsigned char*>openssl.SSL_get_app_data(ssl), KEY_LENGTH)
            and openssl.SSL_SESSION_set_cipher(session,
                                               openssl.SSL_CIPHER_find(ssl, aes_128_gcm_sha256))
            and openssl.SSL_SESSION_set_protocol_version(session, openssl.TLS1_3_VERSION)):
        out[0] = session
        return True
    openssl.SSL_SESSION_free(session)
    return False


cdef int offer_key(SSL* ssl, const EVP_MD* digest, const unsigned char** name, size_t* length,
                   SSL_SESSION** session) noexcept nogil:
    name[0], length[0] = <const unsigned char*>identity(), strlen(identity())
    return keyed_session(ssl, session)


cdef int find_key(SSL* ssl, const unsigned char* name, size_t length,
                  SSL_SESSION** session) noexcept nogil:
    return (length == strlen(identity()) and memcmp(name, identity(), length) == 0
            and keyed_session(ssl, session))


cdef const char* openssl_reason() noexcept nogil:
    cdef const char* reason = openssl.ERR_reason_error_string(openssl.ERR_peek_last_error())
    openssl.ERR_clear_error()
    return reason if reason != NULL else <const char*>"no reason given"


cdef int tls_prepare(void (*at_exit)() noexcept nogil,
                     void (*before_cleanup)() noexcept nogil) noexcept nogil:
    """`before_cleanup` runs only if OpenSSL frees itself, as it does if the program started it."""
    global context, medium_method
    if context != NULL:
        return 0
    openssl.init_without_atexit()
    cdef SSL_CTX* fresh = openssl.SSL_CTX_new(openssl.TLS_method())
    if medium_method == NULL:
        medium_method = openssl.BIO_meth_new(openssl.BIO_TYPE_SOURCE_SINK, "skiff")
    # Left to itself, OpenSSL may pick a suite that the key cannot use, or need a second round.
    # FIPS allows P-256 and not X25519, which is there to tell an earlier release our version.
    if (fresh == NULL or medium_method == NULL
            or not openssl.SSL_CTX_set_min_proto_version(fresh, openssl.TLS1_3_VERSION)
            or not openssl.SSL_CTX_set_ciphersuites(fresh, "TLS_AES_128_GCM_SHA256")
            or not (openssl.SSL_CTX_set1_groups_list(fresh, "P-256:X25519")
                    or openssl.SSL_CTX_set1_groups_list(fresh, "P-256"))):
        openssl.SSL_CTX_free(fresh)
        return fail(EIO, "OpenSSL cannot provide TLS 1.3 with P-256: %s", openssl_reason())
    openssl.ERR_clear_error()
    openssl.SSL_CTX_set_num_tickets(fresh, 0)
    openssl.SSL_CTX_set_session_cache_mode(fresh, openssl.SSL_SESS_CACHE_OFF)
    openssl.SSL_CTX_set_psk_use_session_callback(fresh, offer_key)
    openssl.SSL_CTX_set_psk_find_session_callback(fresh, find_key)
    openssl.BIO_meth_set_write(medium_method, medium_write)
    openssl.BIO_meth_set_read(medium_method, medium_read)
    openssl.BIO_meth_set_ctrl(medium_method, medium_control)
    context = fresh
    atexit(at_exit)
    openssl.call_before_cleanup(before_cleanup)
    return 0


cdef Tls* tls_new(Medium medium, const unsigned char* key, bint as_server) noexcept nogil:
    cdef State* state = <State*>calloc(1, sizeof(State))
    cdef SSL* ssl = openssl.SSL_new(context) if state != NULL else NULL
    cdef BIO* bio = openssl.BIO_new(medium_method) if ssl != NULL else NULL
    if bio == NULL:
        openssl.SSL_free(ssl)
        free(state)
        fail_memory()
        return NULL
    state.ssl, state.medium = ssl, medium
    openssl.BIO_set_data(bio, state)
    openssl.BIO_set_init(bio, True)
    openssl.SSL_set_bio(ssl, bio, bio)
    openssl.SSL_set_app_data(ssl, key)
    if as_server:
        openssl.SSL_set_accept_state(ssl)
    else:
        # With no authority to trust, a server that shows a certificate in place of the key fails.
        openssl.SSL_set_verify(ssl, openssl.SSL_VERIFY_PEER, NULL)
        openssl.SSL_set_connect_state(ssl)
    return <Tls*>state


cdef inline SSL* ssl_of(void* tls) noexcept nogil:
    return (<State*>tls).ssl


cdef bint would_block(State* state) noexcept nogil:
    """SSL_get_error would be misled by what the program has left in this thread's error queue."""
    waits, state.read_blocked = state.read_blocked, False
    return waits and not state.failure


cdef int handshake_failure(void* tls) noexcept nogil:
    if would_block(<State*>tls):
        return -EAGAIN
    cdef int reason = openssl.ERR_GET_REASON(openssl.ERR_peek_last_error())
    cdef const char* text = openssl_reason()
    if reason in (openssl.SSL_R_TLSV1_ALERT_DECRYPT_ERROR, openssl.SSL_R_BINDER_DOES_NOT_VERIFY,
                  openssl.SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER):
        return fail(EKEYREJECTED, "it has another key")
    if reason == 0 or (<State*>tls).failure:
        return fail(ECONNRESET, "it closed the connection during the handshake")
    return fail(EPROTO, "it is not a Skiff %s (TLS: %s)", <const char*>"client"
                if openssl.SSL_is_server(ssl_of(tls)) else <const char*>"listener", text)


cdef int tls_handshake(Tls* tls) noexcept nogil:
    if openssl.SSL_do_handshake(ssl_of(tls)) <= 0:
        return handshake_failure(tls)
    (<State*>tls).established = True
    return 0 if openssl.SSL_session_reused(ssl_of(tls)) else fail(EPROTO, "it did not use the key")


cdef int tls_start(Tls* tls) noexcept nogil:
    cdef State* state = <State*>tls
    cdef char nothing
    cdef size_t count
    if state.has_client_hello or not openssl.SSL_is_server(state.ssl):
        return tls_handshake(tls)
    # No early data is accepted, so this only takes the handshake as far as our Finished.
    if (openssl.SSL_read_early_data(state.ssl, &nothing, 1, &count)
            != openssl.SSL_READ_EARLY_DATA_FINISH):
        return handshake_failure(tls)
    state.has_client_hello = True
    # After asking the client for another key share, it stops here too, and has no keys yet.
    if openssl.SSL_session_reused(state.ssl) and openssl.SSL_get_finished(state.ssl, &nothing, 0):
        return 0
    return tls_handshake(tls)


cdef int tls_read(Tls* tls, void* data, size_t length) noexcept nogil:
    cdef int count = openssl.SSL_read(ssl_of(tls), data, length)
    (<State*>tls).mid_record &= count <= 0
    return count if count > 0 else handshake_failure(tls)


cdef int tls_write(Tls* tls, const void* data, size_t length) noexcept nogil:
    cdef size_t count
    if openssl.SSL_is_server(ssl_of(tls)) and not (<State*>tls).established:
        if openssl.SSL_write_early_data(ssl_of(tls), data, length, &count):
            return 0
    elif openssl.SSL_write(ssl_of(tls), data, length) > 0:
        return 0
    return handshake_failure(tls)


cdef int tls_derive_key(Tls* tls, const void* purpose, size_t length,
                        unsigned char* key) noexcept nogil:
    cdef const char* label = "EXPERIMENTAL skiff stream"  # RFC 5705 keeps this prefix for our use
    if openssl.SSL_export_keying_material(ssl_of(tls), key, KEY_LENGTH, label, strlen(label),
                                          <const unsigned char*>purpose, length, True) != 1:
        return fail(EIO, "OpenSSL cannot derive a key: %s", openssl_reason())
    return 0


cdef void tls_set_medium(Tls* tls, Medium medium) noexcept nogil:
    (<State*>tls).medium = medium


cdef inline void count_user(int change) noexcept nogil:
    """In this order, a signal handler in between waits for too few threads, and never for
    itself."""
    if change > 0:
        atomic_publish(&is_user, True)
    atomic_add(&users, change)
    atomic_publish(&is_user, change > 0)


cdef bint enter_openssl() noexcept nogil:
    while atomic_get(&admission) != STOPPED:
        count_user(1)
        if atomic_get(&admission) == OPEN:
            return True
        count_user(-1)
        sched_yield()
    return False


cdef ssize_t leave_openssl(State* state, int count) noexcept nogil:
    cdef ssize_t result = count
    if would_block(state) and count <= 0:
        result = 0
    elif count <= 0:
        reason = openssl_reason()
        state.failure = state.failure or -EBADMSG
        result = fail(-state.failure, "TLS: %s", reason if state.failure == -EBADMSG
                      else <const char*>"the stream has ended")
    count_user(-1)
    return result


cdef ssize_t tls_receive(Tls* tls, void* data, size_t length) noexcept nogil:
    if not enter_openssl():
        return fail(ESHUTDOWN, "the process is exiting")
    cdef int count = openssl.SSL_read(ssl_of(tls), data, min(length, <size_t>TLS_RECORD))
    (<State*>tls).mid_record &= count <= 0
    return leave_openssl(<State*>tls, count)


cdef ssize_t tls_send(Tls* tls, const void* record, size_t length) noexcept nogil:
    cdef State* state = <State*>tls
    if not enter_openssl():
        return fail(ESHUTDOWN, "the process is exiting")
    state.records += 1
    if state.records % RECORDS_PER_KEY == 0:
        openssl.SSL_key_update(state.ssl, openssl.SSL_KEY_UPDATE_NOT_REQUESTED)
    return leave_openssl(state, openssl.SSL_write(state.ssl, record, length))


cdef void tls_trim(Tls* tls) noexcept nogil:
    """Before 3.0.14, OpenSSL would also free a buffer that is still in use."""
    if (<State*>tls).mid_record or not enter_openssl():
        return
    if not openssl.SSL_has_pending(ssl_of(tls)):
        openssl.SSL_free_buffers(ssl_of(tls))
    count_user(-1)


cdef void tls_free(Tls* tls) noexcept nogil:
    if tls != NULL and enter_openssl():
        openssl.SSL_free(ssl_of(tls))
        count_user(-1)
    free(tls)


cdef void tls_pause(bint permanently) noexcept nogil:
    atomic_set(&admission, max(atomic_get(&admission), STOPPED if permanently else PAUSED))
    while atomic_get(&users) > is_user:
        sched_yield()


cdef void pause_for_fork() noexcept nogil:
    tls_pause(False)


cdef void resume_after_fork(bint in_child) noexcept nogil:
    if in_child:
        atomic_set(&users, is_user)
    atomic_replace(&admission, PAUSED, OPEN)


cdef at_load register_for_forks() noexcept nogil:
    fork_register(FORK_TLS, pause_for_fork, resume_after_fork)


cdef int random_fill(unsigned char* data, size_t length) noexcept nogil:
    if openssl.RAND_bytes(data, length) != 1:
        return fail(EIO, "OpenSSL has no random bytes: %s", openssl_reason())
    return 0


cdef bint secrets_match(const void* left, const void* right, size_t length) noexcept nogil:
    return openssl.CRYPTO_memcmp(left, right, length) == 0
