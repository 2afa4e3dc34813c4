"""Fork handlers, which reset the library in a forked child.

The child closes every descriptor of the engine, so that peers still notice the parent's death.
Inherited objects are never touched again: their locks may be held by threads that no longer exist.
"""
from libc.errno cimport EBADF, ENOMEM, errno
from libc.stdlib cimport abort, realloc
from libc.string cimport memset
from posix.uio cimport iovec
from posix.unistd cimport close

from pyx.base.errors cimport fail
from pyx.includes.linux cimport (
    pthread_atfork, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock, pthread_once,
    pthread_once_t,
)

cdef enum:
    MAX_ZEROED = 32

cdef struct ForkHandlers:
    void (*before)() noexcept nogil
    void (*after)(bint in_child) noexcept nogil

cdef pthread_once_t handlers_installed
cdef unsigned fork_generation
cdef pthread_mutex_t tracked_lock
cdef char* tracked
cdef int tracked_capacity
cdef ForkHandlers handlers[FORK_STAGES]
cdef iovec zeroed[MAX_ZEROED]
cdef int zeroed_count


cdef void fork_register(ForkStage stage, void (*before)() noexcept nogil,
                        void (*after)(bint in_child) noexcept nogil) noexcept nogil:
    handlers[<int>stage] = ForkHandlers(before, after)


cdef void fork_zero_in_child(void* variable, size_t size) noexcept nogil:
    global zeroed_count
    if zeroed_count == MAX_ZEROED:
        abort()
    zeroed[zeroed_count] = iovec(variable, size)
    zeroed_count += 1


cdef void before_fork() noexcept nogil:
    cdef int stage
    for stage in range(<int>FORK_STAGES):
        handlers[stage].before()
    pthread_mutex_lock(&tracked_lock)


cdef void resume(bint in_child) noexcept nogil:
    cdef int stage
    pthread_mutex_unlock(&tracked_lock)
    for stage in reversed(range(<int>FORK_STAGES)):
        handlers[stage].after(in_child)


cdef void after_fork() noexcept nogil:
    resume(False)


cdef void after_fork_in_child() noexcept nogil:
    global fork_generation
    cdef int descriptor, at
    for descriptor in range(tracked_capacity):
        if tracked[descriptor]:
            tracked[descriptor] = False
            close(descriptor)
    fork_generation += 1
    for at in range(zeroed_count):
        memset(zeroed[at].iov_base, 0, zeroed[at].iov_len)
    resume(True)


cdef void install_handlers() noexcept nogil:
    pthread_atfork(before_fork, after_fork, after_fork_in_child)


cdef void fork_guard() noexcept nogil:
    pthread_once(&handlers_installed, install_handlers)


cdef unsigned current_generation() noexcept nogil:
    return fork_generation


cdef int check_generation(unsigned generation) noexcept nogil:
    if generation == fork_generation:
        return 0
    return fail(EBADF, "this handle belongs to the process that forked us; open a new one here")


cdef int descriptor_track(int descriptor) noexcept nogil:
    global tracked, tracked_capacity
    cdef char* larger
    if descriptor < 0:
        return descriptor
    pthread_mutex_lock(&tracked_lock)
    if descriptor >= tracked_capacity:
        larger = <char*>realloc(tracked, 2 * descriptor + 64)
        if larger == NULL:
            pthread_mutex_unlock(&tracked_lock)
            close(descriptor)
            (&errno)[0] = ENOMEM
            return -1
        memset(larger + tracked_capacity, 0, 2 * descriptor + 64 - tracked_capacity)
        tracked, tracked_capacity = larger, 2 * descriptor + 64
    tracked[descriptor] = True
    pthread_mutex_unlock(&tracked_lock)
    return descriptor


cdef void descriptor_close(int descriptor) noexcept nogil:
    if descriptor < 0:
        return
    pthread_mutex_lock(&tracked_lock)
    tracked[descriptor] = False
    close(descriptor)
    pthread_mutex_unlock(&tracked_lock)
