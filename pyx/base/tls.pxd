# TLS 1.3 with a pre-shared key. No call blocks, and one thread at a time may use a Tls.
cdef struct Tls:
    char opaque

# The byte stream under TLS. Both return the bytes moved, 0 if they would block, or -errno.
cdef struct Medium:
    ssize_t (*read)(void* context, char* data, size_t length) noexcept nogil
    ssize_t (*write)(void* context, const char* data, size_t length) noexcept nogil
    void* context

cdef enum:
    TLS_RECORD = 16 << 10
    TLS_OVERHEAD = 64  # a record's header and tag, and a key update ahead of it

# These two need the control lock. The key must last until the handshake has ended.
cdef extern int tls_prepare(void (*at_exit)() noexcept nogil,
                            void (*before_cleanup)() noexcept nogil) noexcept nogil
cdef extern Tls* tls_new(Medium medium, const unsigned char* key, bint as_server) noexcept nogil
cdef extern Medium medium_of_socket(int socket) noexcept nogil
cdef extern void tls_free(Tls* tls) noexcept nogil

# For the handshake, with the control lock held. They return -EAGAIN until more has arrived.
cdef extern int tls_start(Tls* tls) noexcept nogil  # goes only as far as tls_write needs
cdef extern int tls_handshake(Tls* tls) noexcept nogil
cdef extern int tls_read(Tls* tls, void* data, size_t length) noexcept nogil
cdef extern int tls_write(Tls* tls, const void* data, size_t length) noexcept nogil
cdef extern int tls_derive_key(Tls* tls, const void* purpose, size_t length,
                               unsigned char* key) noexcept nogil
cdef extern void tls_set_medium(Tls* tls, Medium medium) noexcept nogil

# After the handshake, on any thread. They return as a Medium does, which must take a whole record.
cdef extern ssize_t tls_receive(Tls* tls, void* data, size_t length) noexcept nogil
cdef extern ssize_t tls_send(Tls* tls, const void* record, size_t length) noexcept nogil
cdef extern void tls_trim(Tls* tls) noexcept nogil

# For a fork or the exit, with the control lock. It waits until none of our threads is in OpenSSL.
cdef extern void tls_pause(bint permanently) noexcept nogil
cdef extern int random_fill(unsigned char* data, size_t length) noexcept nogil
cdef extern bint secrets_match(const void* left, const void* right, size_t length) noexcept nogil
