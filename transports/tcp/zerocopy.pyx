"""Zero-copy sends: vmsplice puts the caller's pages in a pipe, and splice gives them to TCP.

A process's streams share a pool of large pipes. All of a user's pipes on a machine share a quota,
by default 64 of this size. Past it, every new pipe of that user's is tiny. So these close when a
link is idle, and none opens near the quota.
"""
from libc.errno cimport EPIPE, errno
from libc.stdint cimport int64_t
from libc.string cimport memset
from posix.fcntl cimport O_CLOEXEC, O_NONBLOCK, fcntl
from posix.signal cimport sigaddset, sigemptyset, sigset_t
from posix.time cimport timespec

from pyx.includes.atomic cimport atomic_get, atomic_replace, atomic_set
from pyx.includes.linux cimport (
    F_SETPIPE_SZ, SIGPIPE, SIG_BLOCK, SIG_SETMASK, SPLICE_F_NONBLOCK, pipe2, pthread_atfork,
    pthread_once, pthread_once_t, pthread_sigmask, retried, sigtimedwait, splice, vmsplice,
)
from pyx.includes.threads cimport now
from transports.common.host cimport engine


cdef enum:
    PIPE_SIZE = 1 << 20
    MAX_PIPES = 8
    QUOTA_HEADROOM = 8  # this many more pipes must still fit in the quota
    RETRY_SECONDS = 2

cdef enum:
    ABSENT
    IDLE
    TAKEN

cdef Pipe pipes[MAX_PIPES]
cdef int64_t retry_at
cdef pthread_once_t fork_once


# The pool of pipes, which any thread may use

cdef void reset_in_child() noexcept nogil:
    memset(pipes, 0, sizeof(pipes))  # the engine closes them


cdef void register_fork_handler() noexcept nogil:
    pthread_atfork(NULL, NULL, reset_in_child)


cdef void close_ends(int* ends) noexcept nogil:
    engine().drop(ends[0])
    engine().drop(ends[1])


cdef bint open_ends(int* ends) noexcept nogil:
    if pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0:
        return False
    ends[0], ends[1] = engine().keep(ends[0]), engine().keep(ends[1])
    # Through a pipe of the default size, a zero-copy send is slower than a copy.
    if ends[0] >= 0 and fcntl(ends[1], F_SETPIPE_SZ, PIPE_SIZE) >= 0:
        return True
    close_ends(ends)
    return False


cdef bint quota_allows(int wanted) noexcept nogil:
    """Tries to open that many pipes, because Linux does not report how much of the quota is
    used."""
    cdef int ends[2]
    if wanted == 0 or not open_ends(ends):
        return wanted == 0
    cdef bint fits = quota_allows(wanted - 1)
    close_ends(ends)
    return fits


cdef Pipe* claim(int state) noexcept nogil:
    cdef int at
    for at in range(MAX_PIPES):
        if atomic_get(&pipes[at].state) == state and atomic_replace(&pipes[at].state, state, TAKEN):
            return &pipes[at]
    return NULL


# NULL if no pipe is to be had.
cdef Pipe* pipe_acquire() noexcept nogil:
    cdef Pipe* pipe = claim(IDLE)
    if pipe != NULL or now() < atomic_get(&retry_at):
        return pipe
    pthread_once(&fork_once, register_fork_handler)
    pipe = claim(ABSENT)
    if pipe == NULL or (quota_allows(1 + QUOTA_HEADROOM) and open_ends(pipe.ends)):
        return pipe
    atomic_set(&retry_at, <int64_t>now() + RETRY_SECONDS)
    atomic_set(&pipe.state, ABSENT)
    return NULL


cdef void pipe_close(Pipe* pipe) noexcept nogil:
    close_ends(pipe.ends)
    atomic_set(&pipe.state, ABSENT)


cdef void pipes_close_idle() noexcept nogil:
    cdef Pipe* pipe = claim(IDLE)
    while pipe != NULL:
        pipe_close(pipe)
        pipe = claim(IDLE)


# Sending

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
        atomic_set(&zerocopy.pipe.state, IDLE)
    return moved


cdef void zerocopy_close(Zerocopy* zerocopy) noexcept nogil:
    if zerocopy.in_pipe > 0:
        pipe_close(zerocopy.pipe)
    pipes_close_idle()
