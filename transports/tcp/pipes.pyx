"""A pool of large pipes for zero-copy sends, shared by all of a process's streams.

All of a user's pipes on a machine share a quota, by default 64 pipes of this size. Past it, every
new pipe of that user's is tiny. So these close when a link is idle, and none opens near the quota.
"""
from libc.stdint cimport int64_t
from libc.string cimport memset
from posix.fcntl cimport O_CLOEXEC, O_NONBLOCK, fcntl

from pyx.includes.atomic cimport atomic_get, atomic_replace, atomic_set
from pyx.includes.linux cimport F_SETPIPE_SZ, pipe2, pthread_atfork, pthread_once, pthread_once_t
from pyx.includes.threads cimport now
from transports.common.host cimport engine

cdef enum:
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


cdef void pipe_release(Pipe* pipe) noexcept nogil:
    atomic_set(&pipe.state, IDLE)


cdef void pipe_close(Pipe* pipe) noexcept nogil:
    close_ends(pipe.ends)
    atomic_set(&pipe.state, ABSENT)


cdef void pipes_close_idle() noexcept nogil:
    cdef Pipe* pipe = claim(IDLE)
    while pipe != NULL:
        pipe_close(pipe)
        pipe = claim(IDLE)
