"""Starts a forked child afresh.

The child closes every descriptor of the engine, so that peers still notice the parent's death.
Inherited objects are never touched again: their locks may be held by threads that no longer exist.
"""
from libc.errno cimport EBADF, ENOMEM, errno
from libc.stdlib cimport realloc
from libc.string cimport memset
from posix.unistd cimport close

from pyx.base.errors cimport fail
from pyx.base.parallel_copy cimport copier_after_fork
from pyx.base.system cimport live
from pyx.base.thread_pool cimport crew_after_fork
from pyx.base.tls cimport tls_pause, tls_resume
from pyx.engine.connection.control cimport control_after_fork, control_lock, control_unlock
from pyx.engine.pipeline.range_lock cimport claims_after_fork
from pyx.engine.progress.thread cimport workers_after_fork
from pyx.engine.target.lock_server cimport locks_after_fork
from pyx.fused.kernels.timer cimport stopwatches_after_fork
from pyx.includes.api cimport skiff_resources
from pyx.includes.linux cimport (
    pthread_atfork, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock, pthread_once,
    pthread_once_t,
)
from pyx.memory.fork_copy cimport fork_copy_in_child, fork_copy_in_parent, fork_copy_take

cdef pthread_once_t guarded
cdef unsigned forks
cdef pthread_mutex_t kept_lock
cdef char* kept
cdef int kept_capacity


cdef void before_fork() noexcept nogil:
    fork_copy_take()  # it may take long, and probes must be answered meanwhile
    control_lock()
    tls_pause(False)
    pthread_mutex_lock(&kept_lock)


cdef void unlock_all() noexcept nogil:
    pthread_mutex_unlock(&kept_lock)
    tls_resume(False)
    control_unlock()


cdef void after_fork() noexcept nogil:
    unlock_all()
    fork_copy_in_parent()


cdef void after_fork_in_child() noexcept nogil:
    global forks
    cdef int descriptor
    for descriptor in range(kept_capacity):
        if kept[descriptor]:
            kept[descriptor] = False
            close(descriptor)
    forks += 1
    memset(live(), 0, sizeof(skiff_resources))
    control_after_fork()
    workers_after_fork()
    copier_after_fork()
    crew_after_fork()
    locks_after_fork()
    claims_after_fork()
    stopwatches_after_fork()
    tls_resume(True)
    unlock_all()
    fork_copy_in_child()


cdef void install_handlers() noexcept nogil:
    pthread_atfork(before_fork, after_fork, after_fork_in_child)


cdef void fork_guard() noexcept nogil:
    pthread_once(&guarded, install_handlers)


cdef unsigned current_generation() noexcept nogil:
    return forks


cdef int check_generation(unsigned generation) noexcept nogil:
    if generation == forks:
        return 0
    return fail(EBADF, "this handle belongs to the process that forked us; open a new one here")


cdef int descriptor_keep(int descriptor) noexcept nogil:
    global kept, kept_capacity
    cdef char* larger
    if descriptor < 0:
        return descriptor
    pthread_mutex_lock(&kept_lock)
    if descriptor >= kept_capacity:
        larger = <char*>realloc(kept, 2 * descriptor + 64)
        if larger == NULL:
            pthread_mutex_unlock(&kept_lock)
            close(descriptor)
            (&errno)[0] = ENOMEM
            return -1
        memset(larger + kept_capacity, 0, 2 * descriptor + 64 - kept_capacity)
        kept, kept_capacity = larger, 2 * descriptor + 64
    kept[descriptor] = True
    pthread_mutex_unlock(&kept_lock)
    return descriptor


cdef void descriptor_drop(int descriptor) noexcept nogil:
    if descriptor < 0:
        return
    pthread_mutex_lock(&kept_lock)
    kept[descriptor] = False
    close(descriptor)
    pthread_mutex_unlock(&kept_lock)
