"""Proves that both sides hold the key, and keeps the handshake's messages private."""
cimport pyx.engine.openssl as openssl
from libc.errno cimport EAGAIN, ECONNRESET, EIO, EPROTO, errno
from libc.stdlib cimport atexit
from libc.string cimport memcmp, strlen

from pyx.engine.errors cimport fail, fail_memory
from pyx.engine.keyfile cimport KEY_LENGTH
from pyx.engine.openssl cimport BIO, BIO_METHOD, EVP_MD, SSL, SSL_CTX, SSL_SESSION
from pyx.linux cimport EKEYREJECTED, MSG_NOSIGNAL, recv, send

cdef SSL_CTX* context
cdef BIO_METHOD* socket_method


cdef inline const char* identity() noexcept nogil:
    return "skiff"


# OpenSSL's own socket BIO raises SIGPIPE. A handshake never fills a socket, so writes do not retry.
cdef int socket_write(BIO* bio, const char* data, int length) noexcept nogil:
    return send(<int><size_t>openssl.BIO_get_data(bio), data, length, MSG_NOSIGNAL)


cdef int socket_read(BIO* bio, char* data, int length) noexcept nogil:
    cdef int count = recv(<int><size_t>openssl.BIO_get_data(bio), data, length, 0)
    openssl.BIO_clear_retry_flags(bio)
    if count < 0 and errno == EAGAIN:
        openssl.BIO_set_retry_read(bio)
    return count


cdef long socket_control(BIO* bio, int command, long number, void* pointer) noexcept nogil:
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


cdef int tls_prepare(void (*before_cleanup)() noexcept nogil) noexcept nogil:
    """`before_cleanup` runs at exit, ahead of OpenSSL's own handler."""
    global context, socket_method
    if context != NULL:
        return 0
    cdef SSL_CTX* fresh = openssl.SSL_CTX_new(openssl.TLS_method())
    if socket_method == NULL:
        socket_method = openssl.BIO_meth_new(openssl.BIO_TYPE_SOURCE_SINK, "skiff socket")
    # Left to itself, OpenSSL may pick a suite that the key cannot use, or need a second round.
    if (fresh == NULL or socket_method == NULL
            or not openssl.SSL_CTX_set_min_proto_version(fresh, openssl.TLS1_3_VERSION)
            or not openssl.SSL_CTX_set_ciphersuites(fresh, "TLS_AES_128_GCM_SHA256")
            or not openssl.SSL_CTX_set1_groups_list(fresh, "X25519")):
        openssl.SSL_CTX_free(fresh)
        return fail(EIO, "OpenSSL cannot provide TLS 1.3 with X25519: %s", openssl_reason())
    openssl.SSL_CTX_set_num_tickets(fresh, 0)
    openssl.SSL_CTX_set_session_cache_mode(fresh, openssl.SSL_SESS_CACHE_OFF)
    openssl.SSL_CTX_set_psk_use_session_callback(fresh, offer_key)
    openssl.SSL_CTX_set_psk_find_session_callback(fresh, find_key)
    openssl.BIO_meth_set_write(socket_method, socket_write)
    openssl.BIO_meth_set_read(socket_method, socket_read)
    openssl.BIO_meth_set_ctrl(socket_method, socket_control)
    context = fresh
    atexit(before_cleanup)
    return 0


cdef Tls* tls_new(int socket, const unsigned char* key, bint listening) noexcept nogil:
    cdef SSL* ssl = openssl.SSL_new(context)
    cdef BIO* bio = openssl.BIO_new(socket_method) if ssl != NULL else NULL
    if bio == NULL:
        openssl.SSL_free(ssl)
        fail_memory()
        return NULL
    openssl.BIO_set_data(bio, <void*><size_t>socket)
    openssl.BIO_set_init(bio, True)
    openssl.SSL_set_bio(ssl, bio, bio)
    openssl.SSL_set_app_data(ssl, key)
    if listening:
        openssl.SSL_set_accept_state(ssl)
    else:
        # With no authority to trust, a server that shows a certificate in place of the key fails.
        openssl.SSL_set_verify(ssl, openssl.SSL_VERIFY_PEER, NULL)
        openssl.SSL_set_connect_state(ssl)
    return <Tls*>ssl


cdef int failure(SSL* ssl, int result) noexcept nogil:
    cdef int kind = openssl.SSL_get_error(ssl, result)
    if kind == openssl.SSL_ERROR_WANT_READ:
        return -EAGAIN
    cdef int reason = openssl.ERR_GET_REASON(openssl.ERR_peek_last_error())
    cdef const char* text = openssl_reason()
    if kind != openssl.SSL_ERROR_SSL or reason == openssl.SSL_R_UNEXPECTED_EOF_WHILE_READING:
        return fail(ECONNRESET, "it closed the connection during the handshake")
    if (reason == openssl.SSL_R_TLSV1_ALERT_DECRYPT_ERROR
            or reason == openssl.SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER):
        return fail(EKEYREJECTED, "it has another key")
    return fail(EPROTO, "it is not a Skiff listener (TLS: %s)", text)


cdef int tls_handshake(Tls* tls) noexcept nogil:
    cdef int result = openssl.SSL_do_handshake(<SSL*>tls)
    if result <= 0:
        return failure(<SSL*>tls, result)
    return 0 if openssl.SSL_session_reused(<SSL*>tls) else fail(EPROTO, "it did not use the key")


cdef int tls_read(Tls* tls, void* data, size_t length) noexcept nogil:
    cdef int count = openssl.SSL_read(<SSL*>tls, data, length)
    return count if count > 0 else failure(<SSL*>tls, count)


cdef int tls_write(Tls* tls, const void* data, size_t length) noexcept nogil:
    cdef int count = openssl.SSL_write(<SSL*>tls, data, length)
    return 0 if count > 0 else failure(<SSL*>tls, count)


cdef void tls_free(Tls* tls) noexcept nogil:
    openssl.SSL_free(<SSL*>tls)


cdef int random_fill(unsigned char* data, size_t length) noexcept nogil:
    if openssl.RAND_bytes(data, length) != 1:
        return fail(EIO, "OpenSSL has no random bytes: %s", openssl_reason())
    return 0


cdef bint secrets_match(const void* left, const void* right, size_t length) noexcept nogil:
    return openssl.CRYPTO_memcmp(left, right, length) == 0
