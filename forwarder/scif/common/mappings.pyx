"""Wrappers of mmap and mremap."""
from posix.mman cimport (
    MADV_DONTFORK, MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE,
    madvise, mmap, mprotect, mremap,
)
from pyx.includes.linux cimport MREMAP_FIXED, MREMAP_MAYMOVE


cdef char* map_anonymous(size_t length, int kind) noexcept nogil:
    cdef void* memory = mmap(NULL, length, PROT_READ | PROT_WRITE, kind | MAP_ANONYMOUS, -1, 0)
    return NULL if memory == MAP_FAILED else <char*>memory


cdef char* map_private(size_t length) noexcept nogil:
    return map_anonymous(length, MAP_PRIVATE)


cdef char* map_shared(size_t length) noexcept nogil:
    return map_anonymous(length, MAP_SHARED)


cdef char* map_unforked(size_t length) noexcept nogil:
    cdef char* memory = map_private(length)
    if memory != NULL:
        madvise(memory, length, MADV_DONTFORK)
    return memory


cdef char* map_again(char* shared, size_t length, char* place) noexcept nogil:
    cdef int flags = MREMAP_MAYMOVE | (MREMAP_FIXED if place != NULL else 0)
    cdef void* memory = mremap(shared, 0, length, flags, place)
    return NULL if memory == MAP_FAILED else <char*>memory


cdef bint move_mapping(char* source, size_t length, int protection, char* place) noexcept nogil:
    return (mprotect(source, length, protection) == 0
            and mremap(source, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, place) != MAP_FAILED)
