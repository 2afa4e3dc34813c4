"""Zero-copy sends: vmsplice puts the caller's pages in a pipe, and splice gives them to TCP."""
from libc.errno cimport EPIPE, errno
from posix.signal cimport sigaddset, sigemptyset, sigset_t
from posix.time cimport timespec

from pyx.includes.linux cimport (
    SIGPIPE, SIG_BLOCK, SIG_SETMASK, SPLICE_F_NONBLOCK, pthread_sigmask, retried, sigtimedwait,
    splice, vmsplice,
)
from transports.tcp.pipes cimport pipe_acquire, pipe_close, pipe_release, pipes_close_idle


cdef ssize_t splice_nosignal(int pipe, int socket, size_t length) noexcept nogil:
    """Blocks and discards SIGPIPE, because splice has no MSG_NOSIGNAL."""
    cdef sigset_t broken_pipe, previous
    cdef timespec no_wait = timespec(0, 0)
    sigemptyset(&broken_pipe)
    sigaddset(&broken_pipe, SIGPIPE)
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &previous)
    # A pending signal interrupts splice even if the socket is writable, and no wake-up follows.
    cdef ssize_t sent = retried(splice(pipe, NULL, socket, NULL, length, SPLICE_F_NONBLOCK))
    cdef int error = errno
    # A short count can hide a broken pipe too.
    if (sent < 0 and error == EPIPE) or 0 <= sent < <ssize_t>length:
        sigtimedwait(&broken_pipe, NULL, &no_wait)
    pthread_sigmask(SIG_SETMASK, &previous, NULL)
    (&errno)[0] = error
    return sent


cdef ssize_t zerocopy_send(Zerocopy* zerocopy, int socket, const iovec* pieces,
                           int count) noexcept nogil:
    """Returns what send does, or 0 if the caller must copy these pages instead."""
    cdef size_t offered = 0
    cdef ssize_t moved = 0
    cdef int at
    if zerocopy.in_pipe == 0:
        zerocopy.pipe = pipe_acquire()
        if zerocopy.pipe == NULL:
            return 0
        zerocopy.in_pipe = max(retried(vmsplice(zerocopy.pipe.ends[1], pieces, count,
                                                SPLICE_F_NONBLOCK)), 0)
    for at in range(count):
        offered += pieces[at].iov_len
    if zerocopy.in_pipe > 0:
        moved = splice_nosignal(zerocopy.pipe.ends[0], socket, min(zerocopy.in_pipe, offered))
        zerocopy.in_pipe -= max(moved, 0)
    if zerocopy.in_pipe == 0:
        pipe_release(zerocopy.pipe)
    return moved


cdef void zerocopy_close(Zerocopy* zerocopy) noexcept nogil:
    if zerocopy.in_pipe > 0:
        pipe_close(zerocopy.pipe)
    pipes_close_idle()
