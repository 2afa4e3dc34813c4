# Returns values from the clGet...Info calls.
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, strlen

from forwarder.opencl.common.serialize cimport Bytes, Record, info_find, record_data
from pyx.includes.opencl cimport CL_INVALID_VALUE


cdef extern from "forwarder/opencl/client/dispatch.h" nogil:
    ctypedef struct Query:
        size_t capacity
        void* value
        size_t* size


cdef inline int give(Query query, const void* data, size_t size) noexcept nogil:
    if query.value != NULL and query.capacity < size:
        return CL_INVALID_VALUE
    if query.value != NULL and size > 0:
        memcpy(query.value, data, size)
    if query.size != NULL:
        query.size[0] = size
    return 0


cdef inline int give_int(Query query, unsigned number) noexcept nogil:
    return give(query, &number, sizeof(number))


cdef inline int give_long(Query query, uint64_t number) noexcept nogil:
    """For a size_t or a bit field."""
    return give(query, &number, sizeof(number))


cdef inline int give_pointer(Query query, const void* pointer) noexcept nogil:
    return give(query, &pointer, sizeof(pointer))


cdef inline int give_text(Query query, const char* text) noexcept nogil:
    return give(query, text, strlen(text) + 1)


cdef inline int give_record(Query query, const Bytes* info, unsigned name,
                            unsigned index) noexcept nogil:
    cdef const Record* record = info_find(info, name, index)
    if record == NULL:
        return CL_INVALID_VALUE
    return record.status or give(query, record_data(record), record.size)
