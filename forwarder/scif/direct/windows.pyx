"""An endpoint's own windows: their offsets, register and unregister."""
from libc.errno cimport EADDRINUSE, ENODEV, ENOMEM, ENXIO
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy, memmove, memset
from posix.types cimport off_t

from forwarder.scif.abi cimport SCIF_PROT_READ, SCIF_PROT_WRITE
from forwarder.scif.base.checks cimport check_register, check_unregister
from forwarder.scif.base.syscall cimport translate
from forwarder.scif.core.endpoint cimport Claim, check_connected, run_fence
from forwarder.scif.memory.pages cimport (
    Piece, file_of, is_on_loan, pages_of, pages_release, pages_unpin, pages_would_stay,
)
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


cdef void drop_claims(Endpoint* endpoint, bint all) noexcept nogil:
    """Those of windows that the peer has since unmapped. Only the kernel sees it do that."""
    cdef Claim** link = &endpoint.claims
    while link[0] != NULL:
        claim = link[0]
        if all or not is_on_loan(claim.pages):
            link[0] = claim.next
            pages_release(claim.pages)
            free(claim)
        else:
            link = &claim.next


cdef void claim_if_mapped(Endpoint* endpoint, const Window* window) noexcept nogil:
    cdef Claim* claim = <Claim*>malloc(sizeof(Claim)) if is_on_loan(window.pages) else NULL
    if claim != NULL:
        atomic_add(&window.pages.references, 1)
        claim[0] = Claim(endpoint.claims, window.offset, window.length, window.pages)
        endpoint.claims = claim


cdef uint64_t first_free(Endpoint* endpoint, uint64_t offset, uint64_t length) noexcept nogil:
    drop_claims(endpoint, False)
    cdef Claim* claim = endpoint.claims
    offset = first_fit(endpoint, offset, length)
    while claim != NULL:
        if claim.offset < offset + length and offset < claim.offset + claim.length:
            offset = first_fit(endpoint, claim.offset + claim.length, length)
            claim = endpoint.claims
        else:
            claim = claim.next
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


cdef int announce(Endpoint* endpoint, Window* window) noexcept nogil:
    cdef skiff_window_spec spec
    cdef Piece* piece = window.pages.pieces
    cdef size_t count = 0
    cdef int result
    while piece != NULL:
        count += 1
        piece = piece.next
    window.handles = <skiff_window**>calloc(count + 1, sizeof(skiff_window*))
    if window.handles == NULL:
        return -ENOMEM
    memset(&spec, 0, sizeof(spec))
    spec.size = sizeof(spec)
    spec.access = ((SKIFF_READABLE if window.protection & SCIF_PROT_READ else 0)
                   | (SKIFF_WRITABLE if window.protection & SCIF_PROT_WRITE else 0))
    spec.release = pages_release
    spec.context = window.pages
    piece = window.pages.pieces
    for index in range(count):
        spec.memory = piece.memory
        spec.length = piece.length
        spec.offset = window.offset + (piece.memory - window.pages.memory)
        spec.file = file_of(piece)
        spec.file_offset = piece.file_offset
        spec.flags = SKIFF_FIXED_OFFSET | (SKIFF_FILE_BACKED if spec.file >= 0 else 0)
        atomic_add(&window.pages.references, 1)
        result = skiff_register(endpoint.link, &spec, &window.handles[index])
        if result < 0:
            window.handles[index] = NULL
            pages_release(window.pages)
            return result
        piece = piece.next
    return 0


cdef void withdraw(Endpoint* endpoint, Window* window) noexcept nogil:
    """A lost peer may go on with the pages. That is harmless where the program gets new ones."""
    cdef skiff_window** handle = window.handles
    while handle != NULL and handle[0] != NULL:
        if skiff_window_shutdown(handle[0], SKIFF_FOREVER) < 0 and pages_would_stay(window.pages):
            endpoint.left_exposed = True
        skiff_window_close(handle[0])
        handle += 1
    free(window.handles)
    pages_unpin(window.pages)


cdef int64_t add_window(Endpoint* endpoint, Order* order) noexcept nogil:
    cdef int result = check_register(order) or check_connected(endpoint)
    if result < 0:
        return result
    cdef uint64_t wanted = order.remote if order.flags else SKIFF_AUTO_OFFSETS
    cdef Window window = Window(offset=first_free(endpoint, wanted, order.length),
                                length=order.length, protection=order.op, pages=NULL, handles=NULL)
    if order.flags and (window.offset != wanted or end_of(&window) > SKIFF_AUTO_OFFSETS):
        return -EADDRINUSE
    if end_of(&window) > SKIFF_LISTENER_OFFSETS:
        return -ENOMEM
    result = pages_of(order, &window.pages)
    if result < 0:
        return result
    result = (announce(endpoint, &window) or run_fence(endpoint, SKIFF_FENCE, SKIFF_ROUND_TRIP)
              or insert(endpoint, &window))
    if result < 0:
        withdraw(endpoint, &window)
        return translate(result)
    return window.offset


cdef int remove_windows(Endpoint* endpoint, const Order* order) noexcept nogil:
    cdef off_t offset = order.remote
    cdef int result = check_unregister(order) or check_connected(endpoint)
    if result < 0:
        return result
    # As in Intel's driver, the range may start inside its first window.
    cdef size_t first = first_ending_after(endpoint, offset), last = first
    cdef uint64_t reached = offset, end = offset + order.length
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
    if atomic_swap(&endpoint.peer_signals, False):
        run_fence(endpoint, SKIFF_FENCE_PEER, 0)
    run_fence(endpoint, SKIFF_FENCE, 0)
    for index in range(last - first):
        claim_if_mapped(endpoint, &removed[index])
        withdraw(endpoint, &removed[index])
    free(removed)
    return -ENODEV if endpoint.left_exposed else 0


cdef void windows_clear(Endpoint* endpoint) noexcept nogil:
    pthread_mutex_lock(&endpoint.registering)
    pthread_rwlock_wrlock(&endpoint.window_lock)
    for index in range(endpoint.window_count):
        withdraw(endpoint, &endpoint.windows[index])
    drop_claims(endpoint, True)
    free(endpoint.windows)
    endpoint.windows = NULL
    endpoint.window_count = 0
    pthread_rwlock_unlock(&endpoint.window_lock)
    pthread_mutex_unlock(&endpoint.registering)
