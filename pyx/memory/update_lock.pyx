"""The update lock. Claims on the same bytes are granted in order of arrival."""
from libc.string cimport memcpy

from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport futex_wait, futex_wake, now
from pyx.memory.backing cimport BACKING_PRIVATE, FIRST_BACKING

cdef const double CANCEL_CHECK_INTERVAL = 0.1  # seconds between calls of check_cancelled


cdef inline bint ranges_overlap(const Range* one, const Range* other) noexcept nogil:
    if one.buffer == other.buffer and one.low < other.high and other.low < one.high:
        return True
    if one.backing.object == BACKING_PRIVATE or other.backing.object == BACKING_PRIVATE:
        return False
    if one.backing.object < FIRST_BACKING or other.backing.object < FIRST_BACKING:
        return True
    return (one.backing.object == other.backing.object
            and one.low + one.backing.shift < other.high + other.backing.shift
            and other.low + other.backing.shift < one.high + one.backing.shift)


cdef bint claims_conflict(const Claim* one, const Claim* other) noexcept nogil:
    cdef int ours, theirs
    if one.group != NULL and one.group == other.group:
        return False
    for ours in range(one.count):
        for theirs in range(other.count):
            if ((one.ranges[ours].written or other.ranges[theirs].written)
                    and ranges_overlap(&one.ranges[ours], &other.ranges[theirs])):
                return True
    return False


cdef bint is_blocked(const UpdateLock* lock, const Claim* claim) noexcept nogil:
    """Non-blocking claims may overtake each other. In strict order, each would need a wake-up."""
    cdef const Claim* other = lock.first
    cdef bint earlier = True
    while other != NULL:
        if other == claim:
            earlier = False
        elif ((other.held or (earlier and not (other.is_non_blocking and claim.is_non_blocking)))
              and claims_conflict(other, claim)):
            return True
        other = other.next
    return False


cdef inline Claim** find_end(UpdateLock* lock, Claim* claim, bint is_non_blocking) noexcept nogil:
    """Finds the end of the list, and sets `delayed` if the claim would wait for a slow one
    there."""
    cdef Claim** link = &lock.first
    claim.next, claim.is_non_blocking, claim.delayed, claim.wakes = NULL, is_non_blocking, False, 0
    while link[0] != NULL:
        if not claim.delayed and (link[0].slow or link[0].delayed):
            claim.delayed = claims_conflict(link[0], claim)
        link = &link[0].next
    return link


cdef inline void remove_claim(UpdateLock* lock, Claim* claim) noexcept nogil:
    cdef Claim** link = &lock.first
    while link[0] != claim:
        link = &link[0].next
    link[0], claim.held = claim.next, False
    cdef Claim* other = lock.first if lock.waiters else NULL
    while other != NULL:
        if not other.held and not is_blocked(lock, other):
            other.wakes += 1
            futex_wake(&other.wakes)
        other = other.next


cdef int await_turn(UpdateLock* lock, Claim* claim, CancelCheck check_cancelled,
                    const void* context) noexcept nogil:
    cdef int wakes, result = 0
    while result == 0 and is_blocked(lock, claim):
        wakes = claim.wakes
        lock.waiters += 1
        pthread_mutex_unlock(&lock.mutex)
        if (futex_wait(&claim.wakes, wakes, now() + CANCEL_CHECK_INTERVAL) < 0
                and check_cancelled != NULL):
            result = check_cancelled(context)
        pthread_mutex_lock(&lock.mutex)
        lock.waiters -= 1
    if result < 0:
        remove_claim(lock, claim)
    else:
        claim.held, claim.delayed = True, False
    return result


cdef int update_lock_acquire(UpdateLock* lock, Claim* claim, CancelCheck check_cancelled,
                             const void* context) noexcept nogil:
    pthread_mutex_lock(&lock.mutex)
    find_end(lock, claim, False)[0] = claim
    cdef int result = await_turn(lock, claim, check_cancelled, context)
    pthread_mutex_unlock(&lock.mutex)
    return result


cdef bint update_lock_unless_slow(UpdateLock* lock, Claim* claim, bint may_wait) noexcept nogil:
    pthread_mutex_lock(&lock.mutex)
    cdef Claim** end = find_end(lock, claim, True)
    if not claim.delayed and (may_wait or not is_blocked(lock, claim)):
        end[0], claim.held = claim, end == &lock.first
        if not claim.held:
            await_turn(lock, claim, NULL, NULL)
    pthread_mutex_unlock(&lock.mutex)
    return claim.held


cdef bint update_lock_extend(UpdateLock* lock, Claim* claim, const Claim* more) noexcept nogil:
    pthread_mutex_lock(&lock.mutex)
    cdef const Claim* other = lock.first
    while other != NULL and (other == claim or not claims_conflict(other, more)):
        other = other.next
    if other == NULL:
        memcpy(claim.ranges + claim.count, more.ranges, more.count * sizeof(Range))
        claim.count += more.count
    pthread_mutex_unlock(&lock.mutex)
    return other == NULL


cdef void update_lock_release(UpdateLock* lock, Claim* claim) noexcept nogil:
    pthread_mutex_lock(&lock.mutex)
    remove_claim(lock, claim)
    pthread_mutex_unlock(&lock.mutex)
