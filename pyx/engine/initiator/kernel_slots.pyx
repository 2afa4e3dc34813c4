"""A kernel's source travels once. Calls then name the slot in which the peer keeps it."""
from libc.errno cimport ENOMEM
from libc.stdlib cimport calloc, free

from pyx.base.errors cimport fail_memory
from pyx.engine.core.op cimport op_enqueue
from pyx.engine.core.types cimport Slots
from pyx.engine.core.wire cimport FRAME_DEFINE, KERNEL_SLOTS
from pyx.fused.kernels.kernel cimport Kernel, kernel_hold


cdef int slot_for(const Slots* slots, const Kernel* kernel) noexcept nogil:
    """The kernel's own, or else the one that has gone unused for longest."""
    cdef int stalest = 0
    cdef int slot
    for slot in range(KERNEL_SLOTS):
        if slots.used_at[slot] == 0 or slots.serials[slot] == kernel.serial:
            return slot
        if slots.used_at[slot] < slots.used_at[stalest]:
            stalest = slot
    return stalest


cdef int slot_assign(Endpoint* ep, Op* op) noexcept nogil:
    """Queues the definition of the op's kernel, if the peer lacks it."""
    cdef Op* definition
    if op.kernel == NULL:
        return 0
    if ep.initiator.slots == NULL:
        ep.initiator.slots = <Slots*>calloc(1, sizeof(Slots))
        if ep.initiator.slots == NULL:
            return fail_memory()
    cdef int slot = slot_for(ep.initiator.slots, op.kernel)
    if (ep.initiator.slots.used_at[slot] == 0
            or ep.initiator.slots.serials[slot] != op.kernel.serial):
        definition = op_enqueue(ep, FRAME_DEFINE)
        if definition == NULL:
            return -ENOMEM
        definition.offset, definition.kernel = slot + 1, kernel_hold(op.kernel)
    ep.initiator.slots.clock += 1
    ep.initiator.slots.serials[slot], ep.initiator.slots.used_at[slot] = (op.kernel.serial,
                                                                          ep.initiator.slots.clock)
    op.invocation.call.slot = slot + 1
    return 0


cdef void slots_clear(Endpoint* ep) noexcept nogil:
    free(ep.initiator.slots)
    ep.initiator.slots = NULL
