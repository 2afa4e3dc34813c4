# Passes file descriptors over a Unix socket.
from libc.string cimport memcpy, memset
from posix.uio cimport iovec

from pyx.includes.linux cimport (
    CMSG_DATA, CMSG_FIRSTHDR, CMSG_LEN, CMSG_SPACE, MSG_CMSG_CLOEXEC, MSG_NOSIGNAL, SCM_RIGHTS,
    SOL_SOCKET, cmsghdr, msghdr, recvmsg, sendmsg,
)

cdef enum:
    MAX_PASSED = 3

cdef struct RightsMessage:
    msghdr message
    iovec piece
    size_t control[4 + MAX_PASSED]


cdef inline void rights_message_init(RightsMessage* rights, const void* data, size_t length,
                                     size_t control_length) noexcept nogil:
    memset(rights, 0, sizeof(RightsMessage))
    rights.piece.iov_base, rights.piece.iov_len = <void*>data, length
    rights.message.msg_iov, rights.message.msg_iovlen = &rights.piece, 1
    rights.message.msg_control = rights.control
    rights.message.msg_controllen = control_length


cdef inline ssize_t send_descriptors(int socket, const void* data, size_t length,
                                     const int* descriptors, int count) noexcept nogil:
    cdef RightsMessage rights
    rights_message_init(&rights, data, length, CMSG_SPACE(count * sizeof(int)))
    cdef cmsghdr* header = <cmsghdr*>rights.control
    header.cmsg_level, header.cmsg_type = SOL_SOCKET, SCM_RIGHTS
    header.cmsg_len = CMSG_LEN(count * sizeof(int))
    memcpy(CMSG_DATA(header), descriptors, count * sizeof(int))
    return sendmsg(socket, &rights.message, MSG_NOSIGNAL)


cdef inline ssize_t take_descriptors(int socket, void* data, size_t length, int* descriptors,
                                     int count) noexcept nogil:
    """As recv. Those that did not arrive are -1."""
    cdef RightsMessage rights
    cdef int at
    # Without padding, so that the kernel installs no more descriptors than we take.
    rights_message_init(&rights, data, length, CMSG_LEN(count * sizeof(int)))
    cdef ssize_t received = recvmsg(socket, &rights.message, MSG_CMSG_CLOEXEC)
    cdef cmsghdr* header = CMSG_FIRSTHDR(&rights.message) if received >= 0 else NULL
    for at in range(count):
        descriptors[at] = -1
    if header != NULL and header.cmsg_level == SOL_SOCKET and header.cmsg_type == SCM_RIGHTS:
        memcpy(descriptors, CMSG_DATA(header), header.cmsg_len - CMSG_LEN(0))
    return received
