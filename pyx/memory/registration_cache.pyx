"""Keeps the registrations of memory whose lifetime Skiff knows, so that none can go stale."""
from libc.errno cimport EINVAL
from libc.stdlib cimport free, malloc

from pyx.base.errors cimport fail, fail_memory
from pyx.base.fork cimport current_generation, fork_guard, fork_zero_in_child
from pyx.includes.api cimport skiff_pinned
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.startup cimport at_load
from pyx.includes.tree cimport tdelete, tfind, tsearch

cdef enum:
    PART_SIZE = 16 << 20  # registering takes the pages, so the parts that no transfer uses are left

cdef pthread_mutex_t lock
cdef void* ranges
cdef void* registrations


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&lock, sizeof(lock))
    fork_zero_in_child(&ranges, sizeof(ranges))
    fork_zero_in_child(&registrations, sizeof(registrations))


cdef inline int compare_numbers(size_t one, size_t other) noexcept nogil:
    return (one > other) - (one < other)


cdef int compare_ranges(const void* one, const void* other) noexcept nogil:
    return (compare_numbers(<size_t>(<CachedRange*>one).memory,
                            <size_t>(<CachedRange*>other).memory)
            or compare_numbers(<size_t>one, <size_t>other))


cdef int compare_contained(const void* left, const void* right) noexcept nogil:
    cdef const CachedRange* part = <const CachedRange*>left
    cdef const CachedRange* whole = <const CachedRange*>right
    if part.memory < whole.memory:
        return -1
    return part.memory + part.length > whole.memory + whole.length


cdef int compare_by_range(const void* one, const void* other) noexcept nogil:
    return compare_numbers(<size_t>(<Registration*>one).cached,
                           <size_t>(<Registration*>other).cached)


cdef int compare_registrations(const void* left, const void* right) noexcept nogil:
    cdef const Registration* one = <const Registration*>left
    cdef const Registration* other = <const Registration*>right
    return (compare_by_range(one, other) or compare_numbers(<size_t>one.owner, <size_t>other.owner)
            or compare_numbers(one.part, other.part))


cdef CachedRange* cached_range_add(void* memory, size_t length) noexcept nogil:
    cdef CachedRange* added = <CachedRange*>malloc(sizeof(CachedRange))
    if added == NULL:
        return NULL
    fork_guard()
    added[0] = CachedRange(<char*>memory, length, 1, current_generation())
    pthread_mutex_lock(&lock)
    if tsearch(added, &ranges, compare_ranges) == NULL:
        free(added)
        added = NULL
    pthread_mutex_unlock(&lock)
    return added


cdef CachedRange* cached_range_hold(const void* memory, size_t length) noexcept nogil:
    cdef CachedRange wanted = CachedRange(<char*>memory, length, 0, 0)
    pthread_mutex_lock(&lock)
    cdef CachedRange** node = <CachedRange**>tfind(&wanted, &ranges, compare_contained)
    cdef CachedRange* found = node[0] if node != NULL else NULL
    if found != NULL:
        found.references += 1
    pthread_mutex_unlock(&lock)
    return found


cdef void deregister(Registration* registration) noexcept nogil:
    """With the lock, so that its link cannot close meanwhile."""
    tdelete(registration, &registrations, compare_registrations)
    registration.place[0] = registration.next
    if registration.next != NULL:
        registration.next.place = registration.place
    if registration.handle != NULL:
        registration.owner.transport.deregister_buffer(registration.handle)
    free(registration)


cdef void cached_range_drop(CachedRange* cached) noexcept nogil:
    cdef Registration wanted
    cdef Registration** node
    wanted.cached = cached
    pthread_mutex_lock(&lock)
    cached.references -= 1
    while cached.references == 0:
        node = <Registration**>tfind(&wanted, &registrations, compare_by_range)
        if node == NULL:
            free(cached)
            break
        deregister(node[0])
    pthread_mutex_unlock(&lock)


cdef void cached_range_remove(CachedRange* cached) noexcept nogil:
    if cached == NULL or cached.generation != current_generation():
        return
    pthread_mutex_lock(&lock)
    tdelete(cached, &ranges, compare_ranges)
    pthread_mutex_unlock(&lock)
    cached_range_drop(cached)


cdef void* register_part(const Registration* wanted) noexcept nogil:
    cdef LinkRegistrations* owner = <LinkRegistrations*>wanted.owner
    cdef size_t start = wanted.part * PART_SIZE
    cdef Registration* added = <Registration*>malloc(sizeof(Registration))
    if added == NULL:
        return NULL
    added[0] = wanted[0]
    cdef void* handle = owner.transport.register_buffer(
        owner.link, added.cached.memory + start,
        min(added.cached.length - start, <size_t>PART_SIZE))
    pthread_mutex_lock(&lock)
    added.handle, added.next, added.place = handle, owner.first, &owner.first
    if owner.first != NULL:
        owner.first.place = &added.next
    owner.first = added
    if tsearch(added, &registrations, compare_registrations) == NULL:
        deregister(added)
        handle = NULL
    pthread_mutex_unlock(&lock)
    return handle


cdef void* registration_for(LinkRegistrations* owner, CachedRange* cached, const char* memory,
                            uint64_t* length) noexcept nogil:
    cdef size_t offset = memory - cached.memory
    cdef Registration wanted = Registration(cached, owner, offset // PART_SIZE, NULL, NULL, NULL)
    pthread_mutex_lock(&lock)
    cdef Registration** node = <Registration**>tfind(&wanted, &registrations, compare_registrations)
    cdef void* handle = node[0].handle if node != NULL else NULL
    pthread_mutex_unlock(&lock)
    if node == NULL:
        handle = register_part(&wanted)
    if handle != NULL:
        length[0] = min(length[0], PART_SIZE - offset % PART_SIZE)
    return handle


cdef void registrations_clear(LinkRegistrations* owner) noexcept nogil:
    pthread_mutex_lock(&lock)
    while owner.first != NULL:
        deregister(owner.first)
    pthread_mutex_unlock(&lock)


cdef public int skiff_pin(const void* memory, size_t length, skiff_pinned** out) noexcept nogil:
    if out == NULL or (memory == NULL and length > 0) or <size_t>memory + length < length:
        return fail(EINVAL, "skiff_pin needs a range of memory, and somewhere to store the handle")
    out[0] = <skiff_pinned*>cached_range_add(<void*>memory, length)
    return 0 if out[0] != NULL else fail_memory()


cdef public void skiff_unpin(skiff_pinned* pinned) noexcept nogil:
    cached_range_remove(<CachedRange*>pinned)
