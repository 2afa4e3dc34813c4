from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport WindowInfo
from pyx.engine.core.wire cimport Frame
from pyx.includes.api cimport SKIFF_READ, SKIFF_READABLE, SKIFF_WRITABLE, SKIFF_WRITE
from pyx.memory.layout cimport Layout

cdef extern int type_named(const char* dtype) noexcept nogil
cdef extern const char* device_code_name(unsigned code, char* name) noexcept nogil
cdef extern int check_request(const WindowInfo* window, const Frame* request,
                              Layout* layout) noexcept nogil
cdef extern bint shape_fits(const uint64_t* shape, unsigned ndim, uint64_t itemsize,
                            uint64_t length) noexcept nogil


cdef inline bint allows_copy(const WindowInfo* window, unsigned kind, uint64_t offset,
                             uint64_t length) noexcept nogil:
    """check_request for a plain, contiguous read or write, and False for any other kind."""
    cdef unsigned needed = (SKIFF_READABLE if kind == SKIFF_READ else
                            SKIFF_WRITABLE if kind == SKIFF_WRITE else 0)
    return (window != NULL and window.access & needed and offset - window.offset <= window.length
            and length <= window.length - (offset - window.offset))
