"""Register and unregister on a direct endpoint, and the choice of offsets."""
from libc.errno cimport EADDRINUSE, ENODEV, ENOMEM, ENXIO
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy, memmove, memset
from posix.types cimport off_t

from forwarder.scif.abi cimport SCIF_PROT_READ, SCIF_PROT_WRITE
from forwarder.scif.base.checks cimport check_register, check_unregister
from forwarder.scif.base.syscall cimport to_scif_error
from forwarder.scif.core.endpoint cimport Reservation, check_connected, run_fence
from forwarder.scif.memory.pages cimport (
    Segment, file_of, pages_pin, pages_release, pages_stay_shared, pages_still_mapped, pages_unpin,
)
from forwarder.scif.request cimport ranges_overlap
from pyx.includes.api cimport (
    SKIFF_AUTO_OFFSETS, SKIFF_FENCE, SKIFF_FENCE_PEER, SKIFF_FILE_BACKED, SKIFF_FIXED_OFFSET,
    SKIFF_FOREVER, SKIFF_LISTENER_OFFSETS, SKIFF_READABLE, SKIFF_ROUND_TRIP, SKIFF_WRITABLE,
    skiff_register, skiff_window, skiff_window_close, skiff_window_shutdown, skiff_window_spec,
)
from pyx.includes.atomic cimport atomic_add, atomic_swap
from pyx.includes.linux cimport (
    pthread_mutex_lock, pthread_mutex_unlock, pthread_rwlock_unlock, pthread_rwlock_wrlock,
)


cdef inline uint64_t end_of(const Window* window) noexcept nogil:
    return window.offset + window.length


cdef size_t first_ending_after(Endpoint* endpoint, uint64_t offset) noexcept nogil:
    cdef size_t low = 0, high = endpoint.window_count, middle
    while low < high:
        middle = (low + high) // 2
        if end_of(&endpoint.windows[middle]) <= offset:
            low = middle + 1
        else:
            high = middle
    return low


cdef Window* window_at(Endpoint* endpoint, uint64_t offset) noexcept nogil:
    cdef size_t index = first_ending_after(endpoint, offset)
    if index < endpoint.window_count and endpoint.windows[index].offset <= offset:
        return &endpoint.windows[index]
    return NULL


cdef uint64_t first_fit(Endpoint* endpoint, uint64_t offset, uint64_t length) noexcept nogil:
    cdef size_t index
    for index in range(first_ending_after(endpoint, offset), endpoint.window_count):
        if endpoint.windows[index].offset >= offset + length:
            break
        offset = end_of(&endpoint.windows[index])
    return offset


cdef void drop_reservations(Endpoint* endpoint, bint all) noexcept nogil:
    """Frees the offsets of windows that the peer has unmapped since. It does not tell us when."""
    cdef Reservation** entry = &endpoint.reservations
    while entry[0] != NULL:
        reservation = entry[0]
        if all or not pages_still_mapped(reservation.pages):
            entry[0] = reservation.next
            pages_release(reservation.pages)
            free(reservation)
        else:
            entry = &reservation.next


cdef void reserve_if_mapped(Endpoint* endpoint, const Window* window) noexcept nogil:
    cdef Reservation* reservation = (<Reservation*>malloc(sizeof(Reservation))
                                     if pages_still_mapped(window.pages) else NULL)
    if reservation != NULL:
        atomic_add(&window.pages.references, 1)
        reservation[0] = Reservation(endpoint.reservations, window.offset, window.length,
                                     window.pages)
        endpoint.reservations = reservation


cdef uint64_t first_free(Endpoint* endpoint, uint64_t offset, uint64_t length) noexcept nogil:
    drop_reservations(endpoint, False)
    cdef Reservation* reservation = endpoint.reservations
    offset = first_fit(endpoint, offset, length)
    while reservation != NULL:
        if ranges_overlap(offset, length, reservation.offset, reservation.length):
            offset = first_fit(endpoint, reservation.offset + reservation.length, length)
            reservation = endpoint.reservations
        else:
            reservation = reservation.next
    return offset


cdef int insert(Endpoint* endpoint, const Window* window) noexcept nogil:
    cdef size_t index = first_ending_after(endpoint, window.offset), count = endpoint.window_count
    pthread_rwlock_wrlock(&endpoint.window_lock)
    cdef Window* grown = <Window*>realloc(endpoint.windows, (count + 1) * sizeof(Window))
    if grown != NULL:
        memmove(grown + index + 1, grown + index, (count - index) * sizeof(Window))
        grown[index] = window[0]
        endpoint.windows = grown
        endpoint.window_count += 1
    pthread_rwlock_unlock(&endpoint.window_lock)
    return 0 if grown != NULL else -ENOMEM


cdef int register_segments(Endpoint* endpoint, Window* window) noexcept nogil:
    cdef skiff_window_spec spec
    cdef Segment* segment = window.pages.segments
    cdef size_t count = 0
    cdef int result
    while segment != NULL:
        count += 1
        segment = segment.next
    window.handles = <skiff_window**>calloc(count + 1, sizeof(skiff_window*))
    if window.handles == NULL:
        return -ENOMEM
    memset(&spec, 0, sizeof(spec))
    spec.size = sizeof(spec)
    spec.access = ((SKIFF_READABLE if window.protection & SCIF_PROT_READ else 0)
                   | (SKIFF_WRITABLE if window.protection & SCIF_PROT_WRITE else 0))
    spec.release = pages_release
    spec.context = window.pages
    segment = window.pages.segments
    for index in range(count):
        spec.memory = segment.memory
        spec.length = segment.length
        spec.offset = window.offset + (segment.memory - window.pages.memory)
        spec.file = file_of(segment)
        spec.file_offset = segment.file_offset
        spec.flags = SKIFF_FIXED_OFFSET | (SKIFF_FILE_BACKED if spec.file >= 0 else 0)
        atomic_add(&window.pages.references, 1)
        result = skiff_register(endpoint.link, &spec, &window.handles[index])
        if result < 0:
            window.handles[index] = NULL
            pages_release(window.pages)
            return result
        segment = segment.next
    return 0


cdef void deregister_segments(Endpoint* endpoint, Window* window) noexcept nogil:
    """A lost peer may still write the pages, which matters only if the program keeps them."""
    cdef skiff_window** handle = window.handles
    while handle != NULL and handle[0] != NULL:
        if skiff_window_shutdown(handle[0], SKIFF_FOREVER) < 0 and pages_stay_shared(window.pages):
            endpoint.still_exposed = True
        skiff_window_close(handle[0])
        handle += 1
    free(window.handles)
    pages_unpin(window.pages)


cdef int64_t add_window(Endpoint* endpoint, Request* req) noexcept nogil:
    cdef int result = check_register(req) or check_connected(endpoint)
    if result < 0:
        return result
    cdef uint64_t wanted = req.remote if req.flags else SKIFF_AUTO_OFFSETS
    cdef Window window = Window(offset=first_free(endpoint, wanted, req.length), length=req.length,
                                protection=req.op, pages=NULL, handles=NULL)
    if req.flags and (window.offset != wanted or end_of(&window) > SKIFF_AUTO_OFFSETS):
        return -EADDRINUSE
    if end_of(&window) > SKIFF_LISTENER_OFFSETS:
        return -ENOMEM
    result = pages_pin(req, &window.pages)
    if result < 0:
        return result
    result = (register_segments(endpoint, &window)
              or run_fence(endpoint, SKIFF_FENCE, SKIFF_ROUND_TRIP) or insert(endpoint, &window))
    if result < 0:
        deregister_segments(endpoint, &window)
        return to_scif_error(result)
    return window.offset


cdef int remove_windows(Endpoint* endpoint, const Request* req) noexcept nogil:
    cdef off_t offset = req.remote
    cdef int result = check_unregister(req) or check_connected(endpoint)
    if result < 0:
        return result
    # As in Intel's driver, the range may start inside its first window.
    cdef size_t first = first_ending_after(endpoint, offset), last = first
    cdef uint64_t reached = offset, end = offset + req.length
    while (reached < end and last < endpoint.window_count
           and endpoint.windows[last].offset <= reached):
        reached = end_of(&endpoint.windows[last])
        last += 1
    if offset < 0 or reached != end:
        return -ENXIO
    cdef Window* removed = <Window*>malloc((last - first) * sizeof(Window))
    if removed == NULL:
        return -ENOMEM
    pthread_rwlock_wrlock(&endpoint.window_lock)
    memcpy(removed, endpoint.windows + first, (last - first) * sizeof(Window))
    memmove(endpoint.windows + first, endpoint.windows + last,
            (endpoint.window_count - last) * sizeof(Window))
    endpoint.window_count -= last - first
    pthread_rwlock_unlock(&endpoint.window_lock)
    # Our own transfers may still be using the memory. If a fence fails, they have ended too.
    if atomic_swap(&endpoint.peer_signal_pending, False):
        run_fence(endpoint, SKIFF_FENCE_PEER, 0)
    run_fence(endpoint, SKIFF_FENCE, 0)
    for index in range(last - first):
        reserve_if_mapped(endpoint, &removed[index])
        deregister_segments(endpoint, &removed[index])
    free(removed)
    return -ENODEV if endpoint.still_exposed else 0


cdef void windows_clear(Endpoint* endpoint) noexcept nogil:
    pthread_mutex_lock(&endpoint.register_lock)
    pthread_rwlock_wrlock(&endpoint.window_lock)
    for index in range(endpoint.window_count):
        deregister_segments(endpoint, &endpoint.windows[index])
    drop_reservations(endpoint, True)
    free(endpoint.windows)
    endpoint.windows = NULL
    endpoint.window_count = 0
    pthread_rwlock_unlock(&endpoint.window_lock)
    pthread_mutex_unlock(&endpoint.register_lock)
