"""Tracks which kernels the peer has. A kernel is sent once, and calls then name its slot."""
from libc.errno cimport EINVAL, ENOMEM
from libc.stdlib cimport calloc, free

from pyx.base.errors cimport fail, fail_memory
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_enqueue
from pyx.engine.core.types cimport Slots
from pyx.engine.core.wire cimport FRAME_DEFINE, KERNEL_SLOTS
from pyx.fused.kernels.kernel cimport Kernel, kernel_hold


cdef int slot_for(const Slots* slots, const Kernel* kernel) noexcept nogil:
    """The slot that has the kernel, or else a free one, or else the least recently used."""
    cdef int oldest = 0
    cdef int slot
    for slot in range(KERNEL_SLOTS):
        if slots.used_at[slot] == 0 or slots.serials[slot] == kernel.serial:
            return slot
        if slots.used_at[slot] < slots.used_at[oldest]:
            oldest = slot
    return oldest


cdef int slot_assign(Endpoint* ep, Op* op) noexcept nogil:
    """Queues the definition of the op's kernel, if the peer lacks it."""
    check_locked(ep)
    cdef Op* definition
    if op.kernel == NULL:
        return 0
    if ep.initiator.slots == NULL:
        ep.initiator.slots = <Slots*>calloc(1, sizeof(Slots))
        if ep.initiator.slots == NULL:
            return fail_memory()
    cdef Slots* slots = ep.initiator.slots
    cdef int slot = slot_for(slots, op.kernel)
    if slots.used_at[slot] == 0 or slots.serials[slot] != op.kernel.serial:
        definition = op_enqueue(ep, FRAME_DEFINE)
        if definition == NULL:
            return -ENOMEM
        definition.offset, definition.kernel = slot + 1, kernel_hold(op.kernel)
    slots.clock += 1
    slots.serials[slot], slots.used_at[slot] = op.kernel.serial, slots.clock
    op.invocation.call.slot = slot + 1
    return 0


cdef int slots_check(const Endpoint* ep, const Op* op) noexcept nogil:
    """For a list of steps, all of whose definitions go ahead of the first."""
    while op != NULL:
        if (op.kernel != NULL
                and ep.initiator.slots.serials[op.invocation.call.slot - 1] != op.kernel.serial):
            return fail(EINVAL, "a batch may use %d different kernels; split it", KERNEL_SLOTS)
        op = op.next
    return 0


cdef void slots_clear(Endpoint* ep) noexcept nogil:
    free(ep.initiator.slots)
    ep.initiator.slots = NULL
