# The part of OpenSSL 3 that Skiff uses.
cdef extern from "<openssl/ssl.h>" nogil:
    ctypedef struct SSL_CTX
    ctypedef struct SSL
    ctypedef struct SSL_METHOD
    ctypedef struct SSL_SESSION
    ctypedef struct SSL_CIPHER
    ctypedef struct EVP_MD
    ctypedef struct BIO
    ctypedef struct BIO_METHOD
    enum:
        TLS1_3_VERSION, SSL_VERIFY_PEER, SSL_SESS_CACHE_OFF
        SSL_R_TLSV1_ALERT_DECRYPT_ERROR, SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER
        SSL_R_BINDER_DOES_NOT_VERIFY, SSL_KEY_UPDATE_NOT_REQUESTED
        BIO_TYPE_SOURCE_SINK, BIO_CTRL_FLUSH, SSL_READ_EARLY_DATA_FINISH

    const SSL_METHOD* TLS_method()
    SSL_CTX* SSL_CTX_new(const SSL_METHOD* method)
    void SSL_CTX_free(SSL_CTX* context)
    long SSL_CTX_set_min_proto_version(SSL_CTX* context, int version)
    int SSL_CTX_set_ciphersuites(SSL_CTX* context, const char* names)
    long SSL_CTX_set1_groups_list(SSL_CTX* context, const char* names)
    int SSL_CTX_set_num_tickets(SSL_CTX* context, size_t count)
    long SSL_CTX_set_session_cache_mode(SSL_CTX* context, long mode)
    void SSL_CTX_set_psk_use_session_callback(
        SSL_CTX* context, int (*callback)(SSL*, const EVP_MD*, const unsigned char**, size_t*,
                                          SSL_SESSION**) noexcept nogil)
    void SSL_CTX_set_psk_find_session_callback(
        SSL_CTX* context, int (*callback)(SSL*, const unsigned char*, size_t,
                                          SSL_SESSION**) noexcept nogil)

    SSL* SSL_new(SSL_CTX* context)
    void SSL_free(SSL* ssl)
    void SSL_set_bio(SSL* ssl, BIO* reader, BIO* writer)
    void SSL_set_accept_state(SSL* ssl)
    void SSL_set_connect_state(SSL* ssl)
    void SSL_set_verify(SSL* ssl, int mode, void* callback)
    int SSL_set_app_data(SSL* ssl, const void* data)
    void* SSL_get_app_data(const SSL* ssl)
    int SSL_do_handshake(SSL* ssl)
    int SSL_session_reused(const SSL* ssl)
    int SSL_read(SSL* ssl, void* data, int length)
    int SSL_write(SSL* ssl, const void* data, int length)
    int SSL_read_early_data(SSL* ssl, void* data, size_t length, size_t* count)
    int SSL_write_early_data(SSL* ssl, const void* data, size_t length, size_t* count)
    size_t SSL_get_finished(const SSL* ssl, void* data, size_t capacity)
    bint SSL_has_pending(const SSL* ssl)
    bint SSL_is_server(const SSL* ssl)
    int SSL_key_update(SSL* ssl, int kind)
    int SSL_free_buffers(SSL* ssl)
    int SSL_export_keying_material(SSL* ssl, unsigned char* out, size_t length, const char* label,
                                   size_t label_length, const unsigned char* context,
                                   size_t context_length, int use_context)
    const SSL_CIPHER* SSL_CIPHER_find(SSL* ssl, const unsigned char* code)

    SSL_SESSION* SSL_SESSION_new()
    void SSL_SESSION_free(SSL_SESSION* session)
    int SSL_SESSION_set1_master_key(SSL_SESSION* session, const unsigned char* key, size_t length)
    int SSL_SESSION_set_cipher(SSL_SESSION* session, const SSL_CIPHER* cipher)
    int SSL_SESSION_set_protocol_version(SSL_SESSION* session, int version)

    BIO_METHOD* BIO_meth_new(int type, const char* name)
    int BIO_meth_set_write(BIO_METHOD* method, int (*write)(BIO*, const char*, int) noexcept nogil)
    int BIO_meth_set_read(BIO_METHOD* method, int (*read)(BIO*, char*, int) noexcept nogil)
    int BIO_meth_set_ctrl(BIO_METHOD* method,
                          long (*control)(BIO*, int, long, void*) noexcept nogil)
    BIO* BIO_new(const BIO_METHOD* method)
    void BIO_set_data(BIO* bio, void* data)
    void* BIO_get_data(BIO* bio)
    void BIO_set_init(BIO* bio, int initialised)
    void BIO_clear_retry_flags(BIO* bio)
    void BIO_set_retry_read(BIO* bio)

cdef extern from "<openssl/crypto.h>" nogil:
    int OPENSSL_buf2hexstr_ex(char* text, size_t capacity, size_t* length,
                              const unsigned char* data, size_t data_length, char separator)
    int OPENSSL_hexstr2buf_ex(unsigned char* data, size_t capacity, size_t* length,
                              const char* text, char separator)
    void OPENSSL_cleanse(void* memory, size_t length)
    int CRYPTO_memcmp(const void* left, const void* right, size_t length)

cdef extern from "<openssl/err.h>" nogil:
    unsigned long ERR_peek_last_error()
    int ERR_GET_REASON(unsigned long error)
    const char* ERR_reason_error_string(unsigned long error)
    void ERR_clear_error()
    int ERR_set_mark()
    int ERR_pop_to_mark()

cdef extern from "<openssl/rand.h>" nogil:
    int RAND_bytes(unsigned char* data, int length)

cdef extern from "<openssl/crypto.h>" nogil:
    """
    #define init_without_atexit() OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL)
    #if OPENSSL_VERSION_MAJOR < 4
    #define call_before_cleanup(handler) OPENSSL_atexit(handler)
    #else
    #define call_before_cleanup(handler) ((void)(handler))
    #endif
    """
    # Before any other call. OpenSSL then has no exit handler, so that the program's can still send.
    int init_without_atexit()
    void call_before_cleanup(void (*handler)() noexcept nogil)
