"""SCIF ports. Each is the TCP port of the same number at our node's address."""
from libc.errno cimport EADDRINUSE, EADDRNOTAVAIL, EINVAL, ENOSPC, errno
from libc.stdint cimport UINT16_MAX, uint32_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset
from posix.unistd cimport close

from forwarder.scif.abi cimport SCIF_ADMIN_PORT_END, SCIF_PORT_RSVD
from forwarder.scif.base.nodes cimport HOST_CAPACITY, node_host, own_node
from pyx.includes.linux cimport (
    AF_UNIX, SOCK_CLOEXEC, SOCK_STREAM, SOL_SOCKET, SO_REUSEADDR, SYS_capget, addrinfo, bind,
    freeaddrinfo, getaddrinfo, setsockopt, sockaddr, sockaddr_in, sockaddr_un, socket, syscall,
)


cdef extern from "<linux/capability.h>" nogil:
    enum:
        CAP_SYS_ADMIN, _LINUX_CAPABILITY_VERSION_3
    struct __user_cap_header_struct:
        uint32_t version
        int pid
    struct __user_cap_data_struct:
        uint32_t effective


cdef bint port_permitted(uint16_t number) noexcept nogil:
    cdef __user_cap_header_struct header = __user_cap_header_struct(_LINUX_CAPABILITY_VERSION_3, 0)
    cdef __user_cap_data_struct sets[2]
    if number == 0 or number >= SCIF_ADMIN_PORT_END:
        return True
    return syscall(SYS_capget, &header, sets) == 0 and (sets[0].effective >> CAP_SYS_ADMIN) & 1


cdef int bound_socket(const sockaddr* address, size_t length) noexcept nogil:
    cdef int descriptor = socket(address.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0)
    cdef int yes = 1, failure
    if descriptor < 0:
        return -errno
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes))
    if bind(descriptor, address, length) == 0:
        return descriptor
    failure = -errno
    close(descriptor)
    return failure


cdef int try_port(Port* port, addrinfo* node, uint16_t number) noexcept nogil:
    # SO_REUSEADDR gets past an earlier run's TIME_WAIT, but also lets two sockets share a port
    # until one listens. An abstract Unix name is exclusive, has the same scope as a TCP port, and
    # is freed when its process dies.
    cdef sockaddr_un name
    (<sockaddr_in*>node.ai_addr).sin_port = htons(number)  # sin6_port is in the same place
    memset(&name, 0, sizeof(name))
    name.sun_family = AF_UNIX
    cdef int prefix = 1 + snprintf(&name.sun_path[1], sizeof(name.sun_path) - 1, "skiff-scif-port")
    memcpy(&name.sun_path[prefix], node.ai_addr, node.ai_addrlen)
    cdef int lock_socket = bound_socket(<sockaddr*>&name, sizeof(name))
    if lock_socket < 0:
        return lock_socket
    cdef int reserved = bound_socket(node.ai_addr, node.ai_addrlen)
    if reserved < 0:
        close(lock_socket)
        return reserved
    port[0] = Port(number=number, socket=reserved, lock_socket=lock_socket)
    return number


cdef int try_any_port(Port* port, addrinfo* node) noexcept nogil:
    cdef int number, result
    for number in range(SCIF_PORT_RSVD, UINT16_MAX + 1):
        result = try_port(port, node, number)
        if result != -EADDRINUSE:
            return result
    return -ENOSPC


cdef int port_reserve(Port* port, const skiff_settings* settings, uint16_t number) noexcept nogil:
    cdef char host[HOST_CAPACITY]
    cdef addrinfo hints
    cdef addrinfo* node
    memset(&hints, 0, sizeof(hints))
    hints.ai_socktype = SOCK_STREAM
    if (node_host(settings, own_node(settings), host) < 0
            or getaddrinfo(host, NULL, &hints, &node) != 0):
        return -EADDRNOTAVAIL
    cdef int result = try_port(port, node, number) if number else try_any_port(port, node)
    freeaddrinfo(node)
    return -EINVAL if result == -EADDRINUSE else result


cdef void port_release(Port* port) noexcept nogil:
    if port.socket >= 0:
        close(port.socket)
        close(port.lock_socket)
    port.socket = port.lock_socket = -1
