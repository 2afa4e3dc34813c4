"""The kernels that the peer has defined, by slot."""
from libc.errno cimport EINVAL, EPERM
from libc.stdlib cimport calloc, free

from pyx.base.errors cimport fail, fail_memory
from pyx.base.settings.store cimport setting_number
from pyx.engine.core.endpoint cimport peer_bytes_add, protocol_error
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.wire cimport KERNEL_SLOTS
from pyx.fused.kernels.kernel cimport definition_has_code, kernel_drop, kernel_from_definition


cdef int handle_define(Endpoint* ep) noexcept nogil:
    """A kernel that is refused leaves its slot empty, and the call then gets the error."""
    cdef Kernel* kernel = NULL
    if not 0 < ep.rx_frame.header.offset <= KERNEL_SLOTS or ep.rx_frame.ext == NULL:
        return protocol_error("a malformed kernel")
    if ep.target.kernels == NULL:
        ep.target.kernels = <Kernel**>calloc(KERNEL_SLOTS, sizeof(Kernel*))
        if ep.target.kernels == NULL:
            return fail_memory()
    definition, ep.rx_frame.ext = ep.rx_frame.ext, NULL
    if (definition_has_code(definition, ep.rx_frame.header.ext)
            and not setting_number(ep.settings, "allow_kernels")):
        free(definition)
    elif kernel_from_definition(definition, ep.rx_frame.header.ext, &kernel) < 0:
        kernel = NULL
    cdef Kernel** slot = &ep.target.kernels[ep.rx_frame.header.offset - 1]
    if slot[0] != NULL:
        peer_bytes_add(ep, -slot[0].definition_size)
        kernel_drop(slot[0])
    slot[0] = kernel
    peer_bytes_add(ep, kernel.definition_size if kernel != NULL else 0)
    return 0


cdef int slot_kernel(const Endpoint* ep, unsigned slot, Kernel** kernel) noexcept nogil:
    """Slot 0 gives NULL, and an empty slot an error that says why."""
    kernel[0] = NULL
    if ep.target.kernels != NULL and 0 < slot <= KERNEL_SLOTS:
        kernel[0] = ep.target.kernels[slot - 1]
    if kernel[0] != NULL or slot == 0:
        return 0
    if setting_number(ep.settings, "allow_kernels"):
        return fail(EINVAL, "the peer cannot read the kernel; use one release on both sides")
    return fail(EPERM, "the peer does not run kernels; give it the setting allow_kernels, or "
                "connect to `skiff serve`")


cdef void kernels_clear(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    cdef int slot
    for slot in range(KERNEL_SLOTS if ep.target.kernels != NULL else 0):
        kernel_drop(ep.target.kernels[slot])
    free(ep.target.kernels)
    ep.target.kernels = NULL
