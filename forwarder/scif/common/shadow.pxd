from libc.stdint cimport uint8_t, uint64_t

from forwarder.scif.common.stream cimport Wire


# One side's copy of a forwarded window.
cdef struct Shadow:
    Shadow* next
    uint64_t offset, length
    int protection
    char* memory
    void* pages       # the client's hold on `memory`
    char* twin        # what the two sides last agreed on
    uint8_t* changed  # for each line, a bit for each word that is yet to be sent
    uint64_t first_changed, end_changed

# NULL when out of memory. The twin starts as zeros.
cdef extern Shadow* shadow_new(char* memory, uint64_t length, int protection) noexcept nogil
cdef extern void shadow_free(Shadow* shadow) noexcept nogil
# The one that holds the whole range, or NULL.
cdef extern Shadow* shadow_around(Shadow* shadows, uint64_t offset, uint64_t length) noexcept nogil
# Takes the next one that the range touches off the list, or gives NULL.
cdef extern Shadow* shadow_unlist(Shadow** shadows, uint64_t offset, uint64_t length) noexcept nogil
# Stores those of the other side's bytes that differ from the twin's.
cdef extern void shadow_merge(Shadow* shadow, uint64_t at, const char* bytes,
                              uint64_t length) noexcept nogil

# These work on the shadows whose protection has every bit of `needed`, and say if any had changed.
# The first only finds the changes, which the second then sends with its own.
cdef extern bint changes_note(Shadow* shadows, int needed) noexcept nogil
cdef extern bint changes_give(Wire* wire, Shadow* shadows, int needed) noexcept nogil
cdef extern bint changes_take(Wire* wire, Shadow* shadows, int needed) noexcept nogil
