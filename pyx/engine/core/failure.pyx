"""Keeps the failure of an enqueued call, which no caller is waiting for."""
from libc.errno cimport ETIME, ETIMEDOUT
from libc.stdint cimport int64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport free, malloc

from pyx.base.errors cimport fail, fail_memory, last_error
from pyx.includes.atomic cimport atomic_replace, atomic_swap

cdef Failure out_of_memory


cdef void failure_keep(Failure** kept, int result, const char* what) noexcept nogil:
    cdef Failure* failure = <Failure*>malloc(sizeof(Failure))
    if failure != NULL:
        failure.code = ETIME if result == -ETIMEDOUT else -result  # a wait retries on ETIMEDOUT
        snprintf(failure.reason, sizeof(failure.reason), "an enqueued %s failed: %s", what,
                 last_error())
    if not atomic_replace(<int64_t*>kept, 0, <int64_t>(failure if failure else &out_of_memory)):
        free(failure)


cdef int failure_take(Failure** kept) noexcept nogil:
    cdef Failure* failure = <Failure*>atomic_swap(<int64_t*>kept, 0)
    if failure == NULL or failure == &out_of_memory:
        return fail_memory() if failure != NULL else 0
    cdef int result = fail(failure.code, "%s", failure.reason)
    free(failure)
    return result


cdef void failure_discard(Failure* failure) noexcept nogil:
    if failure != &out_of_memory:
        free(failure)
