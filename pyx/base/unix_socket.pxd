from libc.stdint cimport uint64_t

from pyx.includes.linux cimport sockaddr_un

# Returns the length of a unix: address, with its path made absolute.
cdef extern int unix_socket_address(const char* address, sockaddr_un* out) noexcept nogil
# Returns a socket as socket_open does. `identity` gets the file's device and inode.
cdef extern int unix_socket_listen(const char* address, uint64_t* identity) noexcept nogil
# Removes the file, unless another has taken its place. Call it while the socket is open.
cdef extern void unix_socket_remove(const char* address, const uint64_t* identity) noexcept nogil
