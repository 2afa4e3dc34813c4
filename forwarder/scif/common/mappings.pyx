"""Wrappers of mmap and mremap."""
from posix.mman cimport (
    MADV_DONTFORK, MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE,
    madvise, mmap, mprotect, mremap,
)


cdef extern from "<sys/mman.h>" nogil:
    enum:
        MREMAP_FIXED, MREMAP_MAYMOVE


cdef char* map_anonymous(size_t length, int kind) noexcept nogil:
    cdef void* made = mmap(NULL, length, PROT_READ | PROT_WRITE, kind | MAP_ANONYMOUS, -1, 0)
    return NULL if made == MAP_FAILED else <char*>made


cdef char* map_private(size_t length) noexcept nogil:
    return map_anonymous(length, MAP_PRIVATE)


cdef char* map_shared(size_t length) noexcept nogil:
    return map_anonymous(length, MAP_SHARED)


cdef char* map_unforked(size_t length) noexcept nogil:
    cdef char* made = map_private(length)
    if made != NULL:
        madvise(made, length, MADV_DONTFORK)
    return made


cdef char* map_again(char* shared, size_t length, char* place) noexcept nogil:
    cdef int flags = MREMAP_MAYMOVE | (MREMAP_FIXED if place != NULL else 0)
    cdef void* made = mremap(shared, 0, length, flags, place)
    return NULL if made == MAP_FAILED else <char*>made


cdef bint move_mapping(char* source, size_t length, int protection, char* place) noexcept nogil:
    return (mprotect(source, length, protection) == 0
            and mremap(source, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, place) != MAP_FAILED)
