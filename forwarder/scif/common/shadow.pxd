from libc.stdint cimport uint8_t, uint64_t

from forwarder.scif.common.stream cimport Stream


# One side's copy of a window that is registered through a gateway.
cdef struct Shadow:
    Shadow* next
    uint64_t offset, length
    int protection
    char* memory
    void* pages       # on the client, the Pages that pin `memory`
    char* twin        # the contents at the last exchange
    uint8_t* changed  # for each line, a bit for each word that is yet to be sent
    uint64_t first_changed, end_changed

# NULL when out of memory. The twin starts as zeros.
cdef extern Shadow* shadow_new(char* memory, uint64_t length, int protection) noexcept nogil
cdef extern void shadow_free(Shadow* shadow) noexcept nogil
# The shadow that holds the whole range, or NULL.
cdef extern Shadow* shadow_find(Shadow* shadows, uint64_t offset, uint64_t length) noexcept nogil
# Removes the next shadow that overlaps the range from the list and returns it, or NULL.
cdef extern Shadow* shadow_remove(Shadow** shadows, uint64_t offset, uint64_t length) noexcept nogil
# Stores those of the other side's bytes that differ from the twin's.
cdef extern void shadow_merge(Shadow* shadow, uint64_t at, const char* bytes,
                              uint64_t length) noexcept nogil

# These work on the shadows whose protection has every bit of `needed`, and say if any had changed.
# A scan only records the changes. A send scans again, and sends all that have been recorded.
cdef extern bint changes_scan(Shadow* shadows, int needed) noexcept nogil
cdef extern bint changes_send(Stream* stream, Shadow* shadows, int needed) noexcept nogil
cdef extern bint changes_recv(Stream* stream, Shadow* shadows, int needed) noexcept nogil
