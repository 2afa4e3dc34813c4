"""Byte buffers, and the lists of records that carry query results and a request's options."""
from libc.stdint cimport UINT32_MAX
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset, strlen


cdef bint bytes_reserve(Bytes* bytes, size_t more) noexcept nogil:
    cdef size_t capacity = max(bytes.length + more, 2 * bytes.capacity, <size_t>256)
    cdef char* grown
    if bytes.data != NULL and more <= bytes.capacity - bytes.length:
        return True
    grown = <char*>realloc(bytes.data, capacity) if more <= UINT32_MAX else NULL
    if grown == NULL:
        bytes.failed = True
        return False
    bytes.data, bytes.capacity = grown, capacity
    return True


cdef char* bytes_add(Bytes* bytes, const void* data, size_t length) noexcept nogil:
    if not bytes_reserve(bytes, length):
        return NULL
    cdef char* place = bytes.data + bytes.length
    if data != NULL:
        memcpy(place, data, length)
    bytes.length += length
    return place


cdef void bytes_add_text(Bytes* bytes, const char* text) noexcept nogil:
    bytes_add(bytes, text, strlen(text))


cdef void bytes_pad(Bytes* bytes) noexcept nogil:
    cdef uint64_t zeros = 0
    bytes_add(bytes, &zeros, padded(bytes.length) - bytes.length)


cdef void bytes_free(Bytes* bytes) noexcept nogil:
    free(bytes.data)
    memset(bytes, 0, sizeof(Bytes))


cdef Record* info_add(Bytes* info, unsigned name, unsigned index, const void* data,
                      size_t size) noexcept nogil:
    cdef Record* record = <Record*>bytes_add(info, NULL, sizeof(Record) + padded(size + 1))
    if record != NULL:
        record[0] = Record(name, index, 0, size)
        memset(record_data(record) + size, 0, padded(size + 1) - size)
        if data != NULL:
            memcpy(record_data(record), data, size)
    return record


cdef void info_add_text(Bytes* info, unsigned name, unsigned index,
                        const char* text) noexcept nogil:
    info_add(info, name, index, text, strlen(text) + 1)


cdef const Record* info_next(const Bytes* info, const Record* record) noexcept nogil:
    cdef size_t at = 0
    if record != NULL:
        at = record_data(record) - info.data + padded(<size_t>record.size + 1)
    if info.length - at < sizeof(Record):
        return NULL
    record = <const Record*>(info.data + at)
    if padded(<size_t>record.size + 1) > info.length - at - sizeof(Record):
        return NULL
    return record if record_data(record)[record.size] == 0 else NULL


cdef const Record* info_find(const Bytes* info, unsigned name, unsigned index) noexcept nogil:
    cdef const Record* record = info_next(info, NULL)
    while record != NULL and (record.name != name or record.index != index):
        record = info_next(info, record)
    return record


cdef uint64_t info_number(const Bytes* info, unsigned name, unsigned index) noexcept nogil:
    cdef const Record* record = info_find(info, name, index)
    cdef uint64_t number = 0  # a narrower one fills the low bytes
    if record != NULL and record.status == 0:
        memcpy(&number, record_data(record), min(record.size, sizeof(number)))
    return number


cdef const char* info_text(const Bytes* info, unsigned name, unsigned index) noexcept nogil:
    cdef const Record* record = info_find(info, name, index)
    return record_data(record) if record != NULL and record.status == 0 else <char*>""
