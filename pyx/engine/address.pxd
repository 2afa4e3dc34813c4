from pyx.linux cimport addrinfo, sockaddr, socklen_t

cdef extern int address_check(const char* address) noexcept nogil
cdef extern int address_resolve(const char* address, addrinfo** found) noexcept nogil
# `text` has room for ADDRESS_TEXT bytes.
cdef extern void address_text(const sockaddr* address, socklen_t length, char* text) noexcept nogil
cdef extern void address_of_socket(int descriptor, char* text) noexcept nogil
# Each returns a kept, non-blocking socket.
cdef extern int socket_listen(const char* address) noexcept nogil
cdef extern int socket_adopt(int bound) noexcept nogil
cdef extern int socket_dial(const sockaddr* address, socklen_t length) noexcept nogil
cdef extern void socket_hasten(int descriptor) noexcept nogil
# Has the kernel end it once the peer's machine has been silent for longer. 0 turns that off.
