"""Addresses as text, and the sockets that handshakes run on."""
from libc.errno cimport (
    EADDRINUSE, EADDRNOTAVAIL, EAFNOSUPPORT, EHOSTUNREACH, EINPROGRESS, EINVAL, errno,
)
from libc.stdio cimport snprintf
from libc.stdlib cimport atoi
from libc.string cimport (
    memchr, memcpy, memset, strchr, strcpy, strcspn, strncasecmp, strncmp, strrchr, strspn,
)
from posix.fcntl cimport F_GETFL, F_SETFL, O_NONBLOCK, fcntl

from pyx.base.errors cimport fail, fail_system, last_error
from pyx.base.exhaustion cimport shortage
from pyx.base.fork cimport descriptor_close, descriptor_track
from pyx.base.interfaces cimport (
    SCOPE_GLOBAL, SCOPE_WILDCARD, lacks_zone, scope_of, wildcard_replace,
)
from pyx.base.unix_socket cimport unix_socket_address
from pyx.includes.linux cimport (
    AF_INET, AF_INET6, AF_UNIX, AI_NUMERICSERV, F_DUPFD_CLOEXEC, IPPROTO_IPV6, IPPROTO_TCP,
    IPV6_V6ONLY, NI_NUMERICHOST, NI_NUMERICSERV, SOCK_CLOEXEC, SOCK_NONBLOCK, SOCK_STREAM,
    SOL_SOCKET, SOMAXCONN, SO_REUSEADDR, TCP_NODELAY, bind, connect, freeaddrinfo, gai_strerror,
    getaddrinfo, gethostname, getnameinfo, getsockname, in_addr, inet_aton, listen, setsockopt,
    sockaddr_in, sockaddr_storage, sockaddr_un, socket, strcasestr,
)

cdef enum:
    MAX_HOST = 255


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
    if length > MAX_HOST:
        return -1
    memcpy(host, address, length)
    host[length] = 0
    return 0


cdef bint address_is_unix(const char* address) noexcept nogil:
    if address == NULL or strncmp(address, "unix:", UNIX_PREFIX_LENGTH) != 0:
        return False
    cdef const char* path = address + UNIX_PREFIX_LENGTH
    return path[0] == 0 or path[strspn(path, "0123456789")] != 0


cdef int address_check(const char* address) noexcept nogil:
    cdef char host[MAX_HOST + 1]
    cdef const char* port
    cdef sockaddr_un file
    if address_is_unix(address):
        return min(unix_socket_address(address, &file), 0)
    if split(address, host, &port) < 0:
        return fail(EINVAL, "'%s' is not an address; write host:port or [ipv6]:port, with a port "
                    "up to 65535, or unix:/path", address)
    return 0


cdef int address_resolve(const char* address, addrinfo** found) noexcept nogil:
    cdef char host[MAX_HOST + 1]
    cdef const char* port = NULL
    cdef addrinfo hints
    if address == NULL:
        address = ""
    if address_is_unix(address):
        return fail(EINVAL, "'%s' cannot be used here; write host:port or [ipv6]:port", address)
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
    cdef const sockaddr_un* file = <const sockaddr_un*>address
    cdef char host[ADDRESS_TEXT - 16]
    cdef char port[8]
    if address.sa_family == AF_UNIX:
        if length > sizeof(file.sun_family) and file.sun_path[0] != 0:
            snprintf(text, ADDRESS_TEXT, "unix:%.*s", <int>sizeof(file.sun_path), file.sun_path)
        else:
            strcpy(text, "unix:(unnamed)")
        return
    host[0] = port[0] = 0
    getnameinfo(address, length, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV)
    # An IPv6 socket writes an IPv4 peer as ::ffff:10.0.0.1.
    cdef const char* shown = host
    if strncmp(host, "::ffff:", 7) == 0 and strchr(host, c'.') != NULL:
        shown += 7
    snprintf(text, ADDRESS_TEXT, "[%s]:%s" if strchr(shown, c':') != NULL else "%s:%s", shown, port)


cdef void advertised_address(int descriptor, int family, char* text) noexcept nogil:
    """`family` is the one to prefer for a wildcard, or 0 for the socket's own."""
    cdef sockaddr_storage address
    cdef socklen_t length = sizeof(address)
    memset(&address, 0, sizeof(address))
    getsockname(descriptor, <sockaddr*>&address, &length)
    if address.ss_family != AF_UNIX and scope_of(<sockaddr*>&address) == SCOPE_WILDCARD:
        wildcard_replace(&address, family or address.ss_family)
    address_text(<sockaddr*>&address, sizeof(address), text)


cdef void address_to_advertise(int descriptor, char* text) noexcept nogil:
    advertised_address(descriptor, 0, text)


cdef int socket_open(int family) noexcept nogil:
    return descriptor_track(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0))


cdef int listen_at(const sockaddr* address, socklen_t length, const char* text) noexcept nogil:
    cdef int on = 1, off = 0
    if lacks_zone(address):
        return fail(EADDRNOTAVAIL, "cannot listen on %s: a link-local address needs its interface, "
                    "as in [fe80::1%%eth0]:7543", text)
    cdef int descriptor = socket_open(address.sa_family)
    if descriptor >= 0 and address.sa_family == AF_INET6:
        setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off))
    if (descriptor >= 0 and setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0
            and bind(descriptor, address, length) == 0 and listen(descriptor, SOMAXCONN) == 0):
        return descriptor
    cdef int result = fail_system("cannot listen on %s", text)
    descriptor_close(descriptor)
    if result == -EADDRINUSE:
        return fail(EADDRINUSE, "%s; choose another port, or 0 for a free one", last_error())
    if result == -EADDRNOTAVAIL:
        return fail(EADDRNOTAVAIL, "%s; use an address of this machine", last_error())
    return result


cdef int listen_at_first(const addrinfo* each, const char* text) noexcept nogil:
    """Listens at the first address in the list that this machine has."""
    cdef int result = -EADDRNOTAVAIL
    while each != NULL and result in (-EADDRNOTAVAIL, -EAFNOSUPPORT):
        result = listen_at(each.ai_addr, each.ai_addrlen, text)
        each = each.ai_next
    return result


cdef int listen_everywhere(const addrinfo* named, const char* text) noexcept nogil:
    """Listens at the wildcard address with that port, in both families if the kernel has them."""
    cdef sockaddr_storage wildcard
    memset(&wildcard, 0, sizeof(wildcard))
    (<sockaddr_in*>&wildcard).sin_port = (<sockaddr_in*>named.ai_addr).sin_port
    wildcard.ss_family = AF_INET6
    cdef int result = listen_at(<sockaddr*>&wildcard, sizeof(wildcard), text)
    wildcard.ss_family = AF_INET
    if result == -EAFNOSUPPORT:
        return listen_at(<sockaddr*>&wildcard, sizeof(wildcard), text)
    return result


cdef bint is_host_name(const char* name) noexcept nogil:
    """Whether it is this machine's, with or without a domain."""
    cdef char ours[MAX_HOST + 1]
    cdef size_t length = strcspn(name, ".")
    return (gethostname(ours, sizeof(ours)) == 0 and strcspn(ours, ".") == length
            and strncasecmp(name, ours, length) == 0)


cdef bint is_own_name_on_loopback(const char* address, const addrinfo* each) noexcept nogil:
    """Whether the host is this machine's name, but resolves here to a local-only address.

    Debian maps a machine's own names to 127.0.1.1. An alias for 127.0.0.1 is meant to stay there.
    """
    cdef char name[MAX_HOST + 1]
    cdef const char* port
    cdef in_addr numeric
    split(address, name, &port)
    if (name[0] == 0 or strchr(name, c':') != NULL or inet_aton(name, &numeric)
            or strcasestr(name, "localhost") != NULL):
        return False
    inet_aton("127.0.1.1", &numeric)
    while each != NULL:
        if ((scope_of(each.ai_addr) != SCOPE_GLOBAL and is_host_name(name))
                or (each.ai_family == AF_INET
                    and (<sockaddr_in*>each.ai_addr).sin_addr.s_addr == numeric.s_addr)):
            return True
        each = each.ai_next
    return False


cdef int socket_listen(const char* address, char* text) noexcept nogil:
    cdef addrinfo* found
    cdef int result = address_resolve(address, &found)
    if result < 0:
        return result
    cdef bint everywhere = is_own_name_on_loopback(address, found)
    result = listen_everywhere(found, address) if everywhere else listen_at_first(found, address)
    if result >= 0:
        advertised_address(result, AF_INET if everywhere else 0, text)
    freeaddrinfo(found)
    return result


cdef int socket_adopt(int bound) noexcept nogil:
    cdef int descriptor = descriptor_track(fcntl(bound, F_DUPFD_CLOEXEC, 0))
    if (descriptor >= 0 and listen(descriptor, SOMAXCONN) == 0
            and fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK) == 0):
        return descriptor
    cdef int result = fail_system("cannot listen on the given socket")
    descriptor_close(descriptor)
    return result


cdef int socket_connect(const sockaddr* address, socklen_t length) noexcept nogil:
    cdef int descriptor = socket_open(address.sa_family)
    if descriptor >= 0 and (connect(descriptor, address, length) == 0 or errno == EINPROGRESS):
        socket_set_nodelay(descriptor)
        return descriptor
    cdef int result = -errno
    descriptor_close(descriptor)
    return result


cdef void socket_set_nodelay(int descriptor) noexcept nogil:
    cdef int on = 1
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on))
