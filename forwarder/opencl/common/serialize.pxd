from libc.stdint cimport int32_t, uint32_t, uint64_t


# A growable byte buffer. All zeros is an empty one.
cdef struct Bytes:
    char* data
    size_t length, capacity
    bint failed  # memory ran out, and something is missing

# A named value, such as the result of an info query. Its data follows, then a NUL and padding.
cdef struct Record:
    uint32_t name, index
    int32_t status
    uint32_t size


cdef inline size_t padded(size_t length) noexcept nogil:
    return (length + 7) & ~<size_t>7


cdef inline Bytes bytes_view(const void* data, size_t length) noexcept nogil:
    """The result owns nothing, so it must not be freed unless it began empty."""
    return Bytes(<char*>data, length, 0, False)


cdef inline char* record_data(const Record* record) noexcept nogil:
    return <char*>(record + 1)


cdef extern bint bytes_reserve(Bytes* bytes, size_t more) noexcept nogil
# Returns where the bytes went, or NULL. With `data` NULL the caller fills them in.
cdef extern char* bytes_add(Bytes* bytes, const void* data, size_t length) noexcept nogil
cdef extern void bytes_add_text(Bytes* bytes, const char* text) noexcept nogil
cdef extern void bytes_pad(Bytes* bytes) noexcept nogil
cdef extern void bytes_free(Bytes* bytes) noexcept nogil

cdef extern Record* info_add(Bytes* info, unsigned name, unsigned index, const void* data,
                             size_t size) noexcept nogil
cdef extern void info_add_text(Bytes* info, unsigned name, unsigned index,
                               const char* text) noexcept nogil
# With `record` NULL it gives the first. It gives NULL at the end, and at a malformed record.
cdef extern const Record* info_next(const Bytes* info, const Record* record) noexcept nogil
cdef extern const Record* info_find(const Bytes* info, unsigned name, unsigned index) noexcept nogil
# These two give 0 and "" for a record that is missing or has an error status.
cdef extern uint64_t info_number(const Bytes* info, unsigned name, unsigned index) noexcept nogil
cdef extern const char* info_text(const Bytes* info, unsigned name, unsigned index) noexcept nogil
