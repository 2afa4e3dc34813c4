"""Addresses as text, and the TCP sockets that handshakes run on."""
from libc.errno cimport EADDRINUSE, EADDRNOTAVAIL, EHOSTUNREACH, EINPROGRESS, EINVAL, errno
from libc.stdio cimport snprintf
from libc.stdlib cimport atoi
from libc.string cimport memchr, memcpy, memset, strcpy, strrchr, strspn
from posix.fcntl cimport F_GETFL, F_SETFL, O_NONBLOCK, fcntl

from pyx.engine.errors cimport fail, fail_system, last_error
from pyx.engine.fork cimport descriptor_drop, descriptor_keep
from pyx.engine.model cimport ADDRESS_TEXT
from pyx.engine.shortage cimport shortage
from pyx.linux cimport (
    AF_INET6, AI_NUMERICSERV, F_DUPFD_CLOEXEC, IPPROTO_TCP, NI_NUMERICHOST, NI_NUMERICSERV,
    SO_REUSEADDR, SOCK_CLOEXEC, SOCK_NONBLOCK, SOCK_STREAM, SOL_SOCKET, SOMAXCONN, TCP_NODELAY,
    bind, connect, freeaddrinfo, gai_strerror, getaddrinfo, getnameinfo, getsockname, listen,
    setsockopt, sockaddr_storage, socket,
)

cdef enum:
    LONGEST_HOST = 255


cdef int split(const char* address, char* host, const char** port) noexcept nogil:
    cdef const char* colon = strrchr(address, ord(":"))
    if colon == NULL:
        return -1
    port[0] = colon + 1
    cdef size_t digits = strspn(port[0], "0123456789")
    if not 0 < digits <= 5 or port[0][digits] != 0 or atoi(port[0]) > 65535:
        return -1
    cdef size_t length = colon - address
    if length >= 2 and address[0] == ord("[") and colon[-1] == ord("]"):
        address, length = address + 1, length - 2
    elif memchr(address, ord(":"), length) != NULL:
        return -1
    if length > LONGEST_HOST:
        return -1
    memcpy(host, address, length)
    host[length] = 0
    return 0


cdef int address_check(const char* address) noexcept nogil:
    cdef char host[LONGEST_HOST + 1]
    cdef const char* port
    if split(address, host, &port) < 0:
        return fail(EINVAL, "'%s' is not an address; write host:port or [ipv6]:port, with a port "
                    "up to 65535", address)
    return 0


cdef int address_resolve(const char* address, addrinfo** found) noexcept nogil:
    cdef char host[LONGEST_HOST + 1]
    cdef const char* port = NULL
    cdef addrinfo hints
    if address == NULL:
        address = ""
    if split(address, host, &port) < 0:
        return address_check(address)
    memset(&hints, 0, sizeof(hints))
    hints.ai_flags, hints.ai_socktype = AI_NUMERICSERV, SOCK_STREAM
    if host[0] == 0:
        strcpy(host, "127.0.0.1")
    cdef int error = getaddrinfo(host, port, &hints, found)
    if error:
        return fail(shortage() or EHOSTUNREACH, "cannot resolve the host in '%s': %s", address,
                    gai_strerror(error))
    return 0


cdef void address_text(const sockaddr* address, socklen_t length, char* text) noexcept nogil:
    cdef char host[ADDRESS_TEXT - 16]
    cdef char port[8]
    host[0] = port[0] = 0
    getnameinfo(address, length, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV)
    snprintf(text, ADDRESS_TEXT, "[%s]:%s" if address.sa_family == AF_INET6 else "%s:%s",
             host, port)


cdef void address_of_socket(int descriptor, char* text) noexcept nogil:
    cdef sockaddr_storage address
    cdef socklen_t length = sizeof(address)
    getsockname(descriptor, <sockaddr*>&address, &length)
    address_text(<sockaddr*>&address, length, text)


cdef int socket_for(const sockaddr* address) noexcept nogil:
    return descriptor_keep(socket(address.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0))


cdef int listen_at(const addrinfo* address, const char* text) noexcept nogil:
    cdef int on = 1
    cdef int descriptor = socket_for(address.ai_addr)
    if (descriptor >= 0 and setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0
            and bind(descriptor, address.ai_addr, address.ai_addrlen) == 0
            and listen(descriptor, SOMAXCONN) == 0):
        return descriptor
    cdef int result = fail_system("cannot listen on %s", text)
    descriptor_drop(descriptor)
    if result == -EADDRINUSE:
        return fail(EADDRINUSE, "%s; choose another port, or 0 for a free one", last_error())
    if result == -EADDRNOTAVAIL:
        return fail(EADDRNOTAVAIL, "%s; use an address of this machine", last_error())
    return result


cdef int socket_listen(const char* address) noexcept nogil:
    cdef addrinfo* found
    cdef int result = address_resolve(address, &found)
    if result < 0:
        return result
    cdef const addrinfo* candidate = found
    result = listen_at(candidate, address)
    while result == -EADDRNOTAVAIL and candidate.ai_next != NULL:
        candidate = candidate.ai_next
        result = listen_at(candidate, address)
    freeaddrinfo(found)
    return result


cdef int socket_adopt(int bound) noexcept nogil:
    cdef int descriptor = descriptor_keep(fcntl(bound, F_DUPFD_CLOEXEC, 0))
    if (descriptor >= 0 and listen(descriptor, SOMAXCONN) == 0
            and fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK) == 0):
        return descriptor
    cdef int result = fail_system("cannot listen on the given socket")
    descriptor_drop(descriptor)
    return result


cdef int socket_dial(const sockaddr* address, socklen_t length) noexcept nogil:
    cdef int descriptor = socket_for(address)
    if descriptor >= 0 and (connect(descriptor, address, length) == 0 or errno == EINPROGRESS):
        socket_hasten(descriptor)
        return descriptor
    cdef int result = -errno
    descriptor_drop(descriptor)
    return result


cdef void socket_hasten(int descriptor) noexcept nogil:
    cdef int on = 1
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on))
