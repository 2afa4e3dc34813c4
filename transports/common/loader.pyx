"""Loads a library with temporary environment variables.

UCX and libfabric install signal handlers or patch mmap as they load, unless a variable forbids it.
"""
from libc.stdlib cimport calloc
from libc.string cimport memcpy, strcspn, strncmp
from posix.dlfcn cimport RTLD_LOCAL, RTLD_NOW, dlopen

from pyx.includes.linux cimport LM_ID_NEWLM, dlmopen
from pyx.includes.stdc cimport environ


cdef size_t count_of(const char** texts) noexcept nogil:
    cdef size_t count = 0
    while texts != NULL and texts[count] != NULL:
        count += 1
    return count


cdef bint is_set(const char** variables, const char* assignment) noexcept nogil:
    cdef size_t at
    for at in range(count_of(variables)):
        if strncmp(variables[at], assignment, strcspn(assignment, "=") + 1) == 0:
            return True
    return False


cdef void* dlopen_with_env(const char* path, const char** defaults,
                           bint new_namespace) noexcept nogil:
    # setenv could free the list while another thread is in getenv, so swap in a list that is never
    # freed.
    cdef char*** current = &environ
    cdef char** original = environ
    cdef size_t count = count_of(<const char**>original)
    cdef const char** extended = <const char**>calloc(count + count_of(defaults) + 1, sizeof(char*))
    cdef size_t at
    if extended == NULL:
        return NULL
    memcpy(extended, original, count * sizeof(char*))
    for at in range(count_of(defaults)):
        if not is_set(extended, defaults[at]):
            extended[count] = defaults[at]
            count += 1
    current[0] = <char**>extended
    cdef void* library = (dlmopen(LM_ID_NEWLM, path, RTLD_NOW) if new_namespace
                          else dlopen(path, RTLD_NOW | RTLD_LOCAL))
    if current[0] == <char**>extended:  # otherwise a thread has added a variable, which must stay
        current[0] = original
    return library
