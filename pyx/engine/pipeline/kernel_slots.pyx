"""A kernel's source travels once. Calls then name the slot in which the peer keeps it."""
from libc.errno cimport EINVAL, ENOMEM, EPERM
from libc.stdlib cimport calloc, free

from pyx.base.errors cimport fail, fail_memory
from pyx.base.settings.store cimport setting_number
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.op cimport op_enqueue
from pyx.engine.core.types cimport Slots
from pyx.engine.core.wire cimport FRAME_DEFINE, KERNEL_SLOTS
from pyx.fused.kernels.kernel cimport (
    definition_has_code, kernel_drop, kernel_from_definition, kernel_hold,
)
from pyx.includes.atomic cimport atomic_add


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
    if ep.slots == NULL:
        ep.slots = <Slots*>calloc(1, sizeof(Slots))
        if ep.slots == NULL:
            return fail_memory()
    cdef int slot = slot_for(ep.slots, op.kernel)
    if ep.slots.used_at[slot] == 0 or ep.slots.serials[slot] != op.kernel.serial:
        definition = op_enqueue(ep, FRAME_DEFINE)
        if definition == NULL:
            return -ENOMEM
        definition.offset, definition.kernel = slot + 1, kernel_hold(op.kernel)
    ep.slots.clock += 1
    ep.slots.serials[slot], ep.slots.used_at[slot] = op.kernel.serial, ep.slots.clock
    op.invocation.call.slot = slot + 1
    return 0


cdef int take_define(Endpoint* ep) noexcept nogil:
    """A kernel that is refused leaves its slot empty, and the call then gets the error."""
    cdef Kernel* kernel = NULL
    if not 0 < ep.arrival.frame.offset <= KERNEL_SLOTS or ep.arrival.extra == NULL:
        return protocol_error("a malformed kernel")
    if ep.kernels == NULL:
        ep.kernels = <Kernel**>calloc(KERNEL_SLOTS, sizeof(Kernel*))
        if ep.kernels == NULL:
            return fail_memory()
    definition, ep.arrival.extra = ep.arrival.extra, NULL
    if (definition_has_code(definition, ep.arrival.frame.extra)
            and not setting_number(ep.settings, "allow_kernels")):
        free(definition)
    elif kernel_from_definition(definition, ep.arrival.frame.extra, &kernel) < 0:
        kernel = NULL
    cdef Kernel** slot = &ep.kernels[ep.arrival.frame.offset - 1]
    if slot[0] != NULL:
        atomic_add(&ep.burden, -slot[0].definition_size)
        kernel_drop(slot[0])
    slot[0] = kernel
    atomic_add(&ep.burden, kernel.definition_size if kernel != NULL else 0)
    return 0


cdef int slot_kernel(const Endpoint* ep, unsigned slot, Kernel** kernel) noexcept nogil:
    kernel[0] = NULL
    if ep.kernels != NULL and 0 < slot <= KERNEL_SLOTS:
        kernel[0] = ep.kernels[slot - 1]
    if kernel[0] != NULL or slot == 0:
        return 0
    if setting_number(ep.settings, "allow_kernels"):
        return fail(EINVAL, "the peer cannot read the kernel; use one release on both sides")
    return fail(EPERM, "the peer does not run kernels; give it the setting allow_kernels, or "
                "connect to `skiff serve`")


cdef void slots_clear(Endpoint* ep) noexcept nogil:
    cdef int slot
    for slot in range(KERNEL_SLOTS if ep.kernels != NULL else 0):
        if ep.kernels[slot] != NULL:
            kernel_drop(ep.kernels[slot])
    free(ep.kernels)
    free(ep.slots)
    ep.kernels, ep.slots = NULL, NULL
