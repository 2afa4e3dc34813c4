# skiff_service.h for Cython. The header documents each name.
from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t


cdef extern from "skiff_service.h" nogil:
    enum:
        SKIFF_MAX_VALUES, SKIFF_MAX_VALUE_DIMS
        SKIFF_NONE, SKIFF_BOOLEAN, SKIFF_INTEGER, SKIFF_REAL, SKIFF_TEXT, SKIFF_BLOB, SKIFF_ARRAY
        SKIFF_DEFAULT, SKIFF_BOOL8, SKIFF_COMPLEX64, SKIFF_COMPLEX128

    ctypedef struct skiff_service
    ctypedef struct skiff_reply

    ctypedef struct skiff_value:
        uint32_t kind
        uint16_t type
        uint16_t ndim
        int64_t integer
        double real
        const void* data
        uint64_t length
        uint64_t shape[SKIFF_MAX_VALUE_DIMS]
        void (*release)(void* context) noexcept nogil
        void* context

    ctypedef struct skiff_times:
        double transfer
        double queue
        double compute
