from pyx.includes.linux cimport addrinfo, sockaddr, socklen_t

cdef enum:
    ADDRESS_TEXT = 288
    UNIX_PREFIX_LENGTH = 5

# "unix:7000" is still a port on a host of that name.
cdef extern bint address_is_unix(const char* address) noexcept nogil
cdef extern int address_check(const char* address) noexcept nogil
# Refuses a unix: address.
cdef extern int address_resolve(const char* address, addrinfo** found) noexcept nogil

# `text` must hold ADDRESS_TEXT bytes.
cdef extern void address_text(const sockaddr* address, socklen_t length, char* text) noexcept nogil
# What a client passes to reach a bound socket. For a wildcard that is the address by which other
# machines most likely reach this one.
cdef extern void address_to_advertise(int descriptor, char* text) noexcept nogil

# Each returns a non-blocking socket that has been through descriptor_track.
cdef extern int socket_open(int family) noexcept nogil
# Listens at "host:port". `text` gets the address that clients should connect to.
cdef extern int socket_listen(const char* address, char* text) noexcept nogil
cdef extern int socket_adopt(int bound) noexcept nogil
cdef extern int socket_connect(const sockaddr* address, socklen_t length) noexcept nogil

cdef extern void socket_set_nodelay(int descriptor) noexcept nogil
