"""Asks the kernel who owns the other end of a TCP connection, as `ss` does."""
from libc.stdint cimport uint16_t, uint32_t, uint8_t
from libc.string cimport memcpy, memset
from posix.unistd cimport close, read, write

from pyx.includes.linux cimport (
    AF_INET, AF_INET6, AF_NETLINK, IPPROTO_TCP, SOCK_CLOEXEC, SOCK_DGRAM, SOCK_NONBLOCK,
    TCP_ESTABLISHED, sockaddr, sockaddr_in, sockaddr_in6, socket,
)
from pyx.includes.users cimport is_our_user


cdef extern from "<linux/netlink.h>" nogil:
    enum:
        NETLINK_SOCK_DIAG, NLM_F_REQUEST
    struct nlmsghdr:
        uint32_t nlmsg_len
        uint16_t nlmsg_type, nlmsg_flags

cdef extern from "<linux/sock_diag.h>" nogil:
    enum:
        SOCK_DIAG_BY_FAMILY

cdef extern from "<linux/inet_diag.h>" nogil:
    const uint32_t INET_DIAG_NOCOOKIE
    struct inet_diag_sockid:
        uint16_t idiag_sport, idiag_dport
        uint32_t idiag_src[4]
        uint32_t idiag_dst[4]
        uint32_t idiag_if
        uint32_t idiag_cookie[2]
    struct inet_diag_req_v2:
        uint8_t sdiag_family, sdiag_protocol
        inet_diag_sockid id
    struct inet_diag_msg:
        uint8_t idiag_state
        uint32_t idiag_uid

cdef struct DiagRequest:
    nlmsghdr header
    inet_diag_req_v2 request

cdef struct DiagResponse:
    nlmsghdr header
    inet_diag_msg found


cdef uint16_t copy_host(const sockaddr* address, uint32_t* host) noexcept nogil:
    """Returns the port."""
    if address.sa_family == AF_INET:
        memcpy(host, &(<const sockaddr_in*>address).sin_addr, 4)
        return (<const sockaddr_in*>address).sin_port
    memcpy(host, &(<const sockaddr_in6*>address).sin6_addr, 16)
    return (<const sockaddr_in6*>address).sin6_port


cdef bint peer_socket_is_ours(const skiff_link_setup* setup) noexcept nogil:
    cdef DiagRequest query
    cdef DiagResponse response
    cdef inet_diag_sockid* wanted = &query.request.id
    if setup.peer.sa_family not in (AF_INET, AF_INET6):
        return False
    memset(&query, 0, sizeof(query))
    query.header.nlmsg_len, query.header.nlmsg_flags = sizeof(query), NLM_F_REQUEST
    query.header.nlmsg_type = SOCK_DIAG_BY_FAMILY
    query.request.sdiag_family = setup.peer.sa_family
    query.request.sdiag_protocol = IPPROTO_TCP
    wanted.idiag_sport = copy_host(setup.peer, wanted.idiag_src)
    wanted.idiag_dport = copy_host(setup.local, wanted.idiag_dst)
    wanted.idiag_cookie[0] = wanted.idiag_cookie[1] = INET_DIAG_NOCOOKIE
    if setup.peer.sa_family == AF_INET6:
        wanted.idiag_if = (<const sockaddr_in6*>setup.peer).sin6_scope_id
    cdef int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
                             NETLINK_SOCK_DIAG)
    if kernel < 0:
        return False
    cdef bint responded = (write(kernel, &query, sizeof(query)) == sizeof(query)
                           and read(kernel, &response, sizeof(response)) == sizeof(response))
    close(kernel)
    # Without such a connection, the kernel describes a listener on that port.
    return (responded and response.header.nlmsg_type == SOCK_DIAG_BY_FAMILY
            and response.found.idiag_state == TCP_ESTABLISHED
            and is_our_user(response.found.idiag_uid))
