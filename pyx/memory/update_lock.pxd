# A range lock that serialises the fused operations, atomics and kernels that use the same bytes.
# There is one for the host and one for each device. All zeros is an unlocked one.
#
# A claim takes all its ranges at once, and nobody waits while holding one, so none can deadlock.
from libc.stdint cimport uint64_t

from pyx.includes.linux cimport pthread_mutex_t
from pyx.memory.backing cimport Backing

cdef struct Range:
    const void* buffer  # with `low` and `high`, as in an Address
    uint64_t low
    uint64_t high
    Backing backing
    bint written  # ranges that are only read may overlap

cdef struct Claim:
    Range* ranges
    int count
    const void* group  # if not NULL, claims of one group may overlap, as one write's pieces do
    bint slow  # it may be held for long, as by a user's kernel
    # The rest is the lock's.
    Claim* next
    bint held
    bint is_non_blocking
    bint delayed  # it waits for a slow one
    int wakes

cdef struct UpdateLock:
    pthread_mutex_t mutex
    Claim* first  # held or waiting, in order of arrival
    int waiters

# 0 to go on waiting, or else the error to give up with.
ctypedef int (*CancelCheck)(const void* context) noexcept nogil

cdef extern int update_lock_acquire(UpdateLock* lock, Claim* claim, CancelCheck check_cancelled,
                                    const void* context) noexcept nogil
# For a thread that has other work: False, and not locked, if it would wait for a slow claim.
# Without `may_wait` that goes for any claim.
cdef extern bint update_lock_unless_slow(UpdateLock* lock, Claim* claim,
                                         bint may_wait) noexcept nogil
# Adds ranges to a held claim, whose array must fit them. False if another holds or wants them.
cdef extern bint update_lock_extend(UpdateLock* lock, Claim* claim,
                                    const Claim* more) noexcept nogil
cdef extern void update_lock_release(UpdateLock* lock, Claim* claim) noexcept nogil


cdef inline void claim_start(Claim* claim, Range* ranges, int count, const void* group,
                             bint slow) noexcept nogil:
    claim.ranges, claim.count, claim.group, claim.slow = ranges, count, group, slow
    claim.held = False
