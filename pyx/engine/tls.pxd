# TLS 1.3 with a pre-shared key, on a non-blocking socket. All calls need the control lock, and
# give -EAGAIN until more has arrived.
cdef struct Tls

cdef extern int tls_prepare(void (*before_cleanup)() noexcept nogil) noexcept nogil
cdef extern Tls* tls_new(int socket, const unsigned char* key, bint listening) noexcept nogil
cdef extern int tls_handshake(Tls* tls) noexcept nogil
cdef extern int tls_read(Tls* tls, void* data, size_t length) noexcept nogil
cdef extern int tls_write(Tls* tls, const void* data, size_t length) noexcept nogil
cdef extern void tls_free(Tls* tls) noexcept nogil
cdef extern int random_fill(unsigned char* data, size_t length) noexcept nogil
cdef extern bint secrets_match(const void* left, const void* right, size_t length) noexcept nogil
