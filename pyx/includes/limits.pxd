# The process's limits on descriptors and mappings, and error text on how to raise them.
from libc.limits cimport INT_MAX
from libc.stdio cimport snprintf
from libc.stdlib cimport atol
from libc.string cimport strlen
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open
from posix.resource cimport RLIMIT_NOFILE, getrlimit, rlimit
from posix.unistd cimport close, read

from pyx.includes.linux cimport POLLNVAL, poll, pollfd

cdef enum:
    MAX_COUNTED = 256
    DEFAULT_MAPPING_LIMIT = 65530


cdef inline int descriptor_limit() noexcept nogil:
    cdef rlimit limits
    getrlimit(RLIMIT_NOFILE, &limits)
    return <int>min(<size_t>limits.rlim_cur, <size_t>INT_MAX)


cdef inline int free_descriptors() noexcept nogil:
    """Counts up to MAX_COUNTED. The lowest free number is used first, so it checks the highest."""
    cdef pollfd highest[MAX_COUNTED]
    cdef int limit = descriptor_limit()
    cdef int count = min(limit, <int>MAX_COUNTED)
    cdef int unused = 0
    cdef int at
    for at in range(count):
        highest[at] = pollfd(limit - 1 - at, 0, 0)
    poll(highest, count, 0)
    for at in range(count):
        unused += highest[at].revents == POLLNVAL
    return unused


cdef inline long mapping_limit() noexcept nogil:
    cdef char digits[24]
    cdef int file = open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC)
    if file < 0:
        return DEFAULT_MAPPING_LIMIT
    cdef ssize_t length = read(file, digits, sizeof(digits) - 1)
    close(file)
    digits[max(length, 0)] = 0
    return atol(digits) or DEFAULT_MAPPING_LIMIT


cdef inline void append_descriptor_remedy(char* text, size_t capacity) noexcept nogil:
    snprintf(text + strlen(text), capacity - strlen(text), "; the limit on file descriptors is %d: "
             "raise it with `ulimit -n`, or close some", descriptor_limit())


cdef inline void append_mapping_remedy(char* text, size_t capacity) noexcept nogil:
    snprintf(text + strlen(text), capacity - strlen(text), "; the limit on memory mappings is %ld: "
             "raise it with `sysctl vm.max_map_count`, or make fewer and larger arrays",
             mapping_limit())
