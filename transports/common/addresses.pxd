from pyx.includes.linux cimport INET6_ADDRSTRLEN, sockaddr, sockaddr_storage, socklen_t

# Copies the address without its port, and turns an IPv4-mapped one into IPv4. Returns its length,
# or 0 if it is not an IP address.
cdef extern socklen_t address_host(const sockaddr* address, sockaddr_storage* host) noexcept nogil
# `text` must hold INET6_ADDRSTRLEN bytes.
cdef extern const char* address_text(const sockaddr* address, char* text) noexcept nogil
cdef extern bint interface_of(const sockaddr* address, char* name, size_t capacity) noexcept nogil
