from libc.stdint cimport uint64_t

from pyx.group.model cimport CancelCheck, Group, Hello, Purpose, Word, WordKind
from pyx.includes.api cimport skiff_endpoint, skiff_listener

cdef extern int group_listen(const Group* group, const char* address, Purpose purpose,
                             skiff_listener** listener) noexcept nogil
cdef extern int group_dial(const Group* group, const char* address, Purpose purpose, uint64_t name,
                           skiff_endpoint** link) noexcept nogil
# False for a stranger, or a rank of another job or group.
cdef extern bint hello_of(const Group* group, skiff_endpoint* link, Hello* hello) noexcept nogil

cdef extern int word_send(skiff_endpoint* link, WordKind kind, int code, uint64_t calls,
                          const char* text) noexcept nogil
cdef extern int word_take(skiff_endpoint* link, Word* word, double timeout) noexcept nogil
# A refusal is returned as its error.
cdef extern int word_await(const CancelCheck* patience, skiff_endpoint* link, WordKind kind,
                           Word* word) noexcept nogil
# Closes it, and keeps this thread's last error.
cdef extern void link_drop(skiff_endpoint* link) noexcept nogil
