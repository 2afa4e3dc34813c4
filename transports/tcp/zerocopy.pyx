"""Sends without a copy, by lending the caller's pages to the socket through a pipe."""
from libc.errno cimport EPIPE, errno
from posix.signal cimport sigaddset, sigemptyset, sigset_t
from posix.time cimport timespec

from pyx.includes.linux cimport (
    SIGPIPE, SIG_BLOCK, SIG_SETMASK, SPLICE_F_NONBLOCK, pthread_sigmask, retried, sigtimedwait,
    splice, vmsplice,
)
from transports.tcp.pipes cimport pipe_close, pipe_give_back, pipe_take, pipes_close_idle


cdef ssize_t splice_quietly(int pipe, int socket, size_t length) noexcept nogil:
    """splice has no MSG_NOSIGNAL."""
    cdef sigset_t broken_pipe, previous
    cdef timespec at_once = timespec(0, 0)
    sigemptyset(&broken_pipe)
    sigaddset(&broken_pipe, SIGPIPE)
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &previous)
    # A pending signal stops it even when the socket has room, and no wake-up would follow that.
    cdef ssize_t sent = retried(splice(pipe, NULL, socket, NULL, length, SPLICE_F_NONBLOCK))
    cdef int error = errno
    # A short count can hide a broken pipe too.
    if (sent < 0 and error == EPIPE) or 0 <= sent < <ssize_t>length:
        sigtimedwait(&broken_pipe, NULL, &at_once)
    pthread_sigmask(SIG_SETMASK, &previous, NULL)
    (&errno)[0] = error
    return sent


cdef ssize_t lender_send(Lender* lender, int socket, const iovec* pieces, int count) noexcept nogil:
    """As send, but 0 means that these pages cannot be lent."""
    cdef size_t offered = 0
    cdef ssize_t moved = 0
    cdef int at
    if lender.held == 0:
        lender.pipe = pipe_take()
        if lender.pipe == NULL:
            return 0
        lender.held = max(retried(vmsplice(lender.pipe.ends[1], pieces, count, SPLICE_F_NONBLOCK)),
                          0)
    for at in range(count):
        offered += pieces[at].iov_len
    if lender.held > 0:
        moved = splice_quietly(lender.pipe.ends[0], socket, min(lender.held, offered))
        lender.held -= max(moved, 0)
    if lender.held == 0:
        pipe_give_back(lender.pipe)
    return moved


cdef void lender_close(Lender* lender) noexcept nogil:
    if lender.held > 0:
        pipe_close(lender.pipe)
    pipes_close_idle()
