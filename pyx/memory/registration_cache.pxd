from libc.stdint cimport uint64_t

from pyx.includes.transport_api cimport skiff_transport

# Memory whose pages stay in place: an allocation of Skiff's, or what the program has pinned.
cdef struct CachedRange:
    char* memory
    size_t length
    int references  # under the cache's lock
    unsigned generation  # of forks

# One part of a range, as one link has registered it.
cdef struct Registration:
    CachedRange* cached
    LinkRegistrations* owner
    size_t part
    void* handle  # NULL if the transport refused
    Registration* next
    Registration** place  # the pointer to this entry in its owner's list

cdef struct LinkRegistrations:
    const skiff_transport* transport
    void* link
    Registration* first  # under the cache's lock

# NULL without memory. cached_range_remove must come before the pages change, and accepts NULL.
cdef extern CachedRange* cached_range_add(void* memory, size_t length) noexcept nogil
cdef extern void cached_range_remove(CachedRange* cached) noexcept nogil
# A range that holds those bytes, or NULL. Its registrations last until cached_range_drop.
cdef extern CachedRange* cached_range_hold(const void* memory, size_t length) noexcept nogil
cdef extern void cached_range_drop(CachedRange* cached) noexcept nogil

# Call these two on one thread at a time for each link. The first gives the transport's handle for
# the bytes at `memory`, or NULL. If it has one, it lowers `length` to what that covers.
cdef extern void* registration_for(LinkRegistrations* owner, CachedRange* cached,
                                   const char* memory, uint64_t* length) noexcept nogil
cdef extern void registrations_clear(LinkRegistrations* owner) noexcept nogil
