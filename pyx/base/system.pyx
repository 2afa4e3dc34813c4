"""Deadlines, sleeping, threads, the core count, and the counts of live objects."""
from libc.errno cimport ENOMEM
from libc.math cimport INFINITY
from libc.string cimport strerror
from posix.mman cimport MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_NONE, mmap, munmap
from posix.time cimport nanosleep, timespec

from pyx.base.cgroup cimport cgroup_cores
from pyx.base.errors cimport fail
from pyx.base.exhaustion cimport mappings_are_short
from pyx.base.fork cimport fork_zero_in_child
from pyx.includes.linux cimport CPU_COUNT, cpu_set_t, sched_getaffinity, sched_yield
from pyx.includes.startup cimport at_load
from pyx.includes.threads cimport now, thread_spawn


cdef extern from *:
    const char* SKIFF_VERSION

cdef const double MAX_TIMEOUT = 1e9
cdef const double MIN_SLEEP = 50e-6
cdef const double MAX_SLEEP = 1e-3

cdef skiff_resources resources


cdef double deadline_after(double timeout) noexcept nogil:
    if timeout == 0:
        return 0
    return now() + timeout if 0 < timeout < MAX_TIMEOUT else INFINITY


cdef void sleep_with_backoff(double waiting_since) noexcept nogil:
    """Sleeps between two polls of something that cannot wake us. It adds an eighth to the wait."""
    cdef double seconds = min((now() - waiting_since) / 8, MAX_SLEEP)
    cdef timespec length = timespec(0, <long>(seconds * 1e9))
    if seconds < MIN_SLEEP:
        sched_yield()
    else:
        nanosleep(&length, NULL)


cdef int allowed_cores() noexcept nogil:
    cdef cpu_set_t cores
    return CPU_COUNT(&cores) if sched_getaffinity(0, sizeof(cores), &cores) == 0 else 1


cdef int core_count() noexcept nogil:
    """Rounded down: once the quota is spent, every thread stops for the rest of the period."""
    return <int>max(min(<double>allowed_cores(), cgroup_cores()), 1.0)


cdef bint quota_allows_spinning() noexcept nogil:
    """A spinning thread and a busy one need two cores of quota, unless the affinity allows only
    one."""
    return cgroup_cores() >= min(allowed_cores(), 2)


cdef public int skiff_core_count() noexcept nogil:
    return core_count()


cdef int thread_start(const char* name, void* (*run)(void*) noexcept nogil,
                      void* argument) noexcept nogil:
    # Check that a mapping is left. glibc may reuse a stack, and then abort in the thread's malloc.
    cdef void* page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    cdef int error = ENOMEM
    if page != MAP_FAILED:
        munmap(page, 1)
        error = -thread_spawn(name, run, argument)
    if not error:
        return 0
    return fail(ENOMEM if mappings_are_short() else error, "cannot start a background thread: %s",
                strerror(error))


cdef skiff_resources* live() noexcept nogil:
    return &resources


cdef public const char* skiff_version() noexcept nogil:
    return SKIFF_VERSION


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&resources, sizeof(resources))
