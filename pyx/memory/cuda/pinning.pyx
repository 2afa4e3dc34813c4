"""Prepares memory for DMA: pins host memory for a GPU, and readies a GPU's for GPUDirect RDMA."""
from libc.errno cimport EPERM
from posix.mman cimport MADV_DOFORK, madvise

from pyx.base.errors cimport fail
from pyx.includes.atomic cimport atomic_get, atomic_get_pointer, atomic_set, atomic_set_pointer
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.memory.cuda.api cimport (
    CU_MEMHOSTREGISTER_PORTABLE, CU_MEMORYTYPE_HOST, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
    CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, cu, cuda_check, cuda_pointer_attribute,
)
from pyx.memory.cuda.context cimport (
    SavedContext, cuda_enter, cuda_leave, cuda_leave_with, cuda_start, is_cuda,
)
from pyx.memory.cuda.work_context cimport cuda_enter_for_work, cuda_may_have_waiting_stream
from pyx.memory.memory_ops cimport Address


cdef pthread_mutex_t lock


cdef bint is_untried(const Allocation* allocation) noexcept nogil:
    return (atomic_get_pointer(&allocation.pinned_by) == NULL
            and not atomic_get(&allocation.pin_refused))


cdef void try_pinning(Device* device, Allocation* allocation) noexcept nogil:
    if cu().MemHostRegister(allocation.memory, allocation.length, CU_MEMHOSTREGISTER_PORTABLE) != 0:
        atomic_set(&allocation.pin_refused, True)
        return
    # A driver may set MADV_DONTFORK on pinned pages. These are shared, so that is not needed.
    madvise(allocation.memory, allocation.length, MADV_DOFORK)
    atomic_set_pointer(&allocation.pinned_by, device)


cdef bint cuda_pin(Device* device, Allocation* allocation) noexcept nogil:
    cdef SavedContext saved
    if (is_untried(allocation) and not cuda_may_have_waiting_stream(device)
            and cuda_enter_for_work(device, &saved) == 0):
        pthread_mutex_lock(&lock)
        if is_untried(allocation):
            try_pinning(device, allocation)
        pthread_mutex_unlock(&lock)
        cuda_leave(&saved)
    return atomic_get_pointer(&allocation.pinned_by) != NULL


cdef void cuda_unpin(Allocation* allocation) noexcept nogil:
    cdef SavedContext saved
    if cuda_enter(allocation.pinned_by, &saved) == 0:
        cu().MemHostUnregister(allocation.memory)
        cuda_leave(&saved)


cdef bint cuda_is_pinned(const void* memory, uint64_t length) noexcept nogil:
    cdef const char* first = <const char*>memory
    if (cuda_start() < 0 or cuda_pointer_attribute(first, CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            != CU_MEMORYTYPE_HOST):
        return False
    return (<uint64_t>first + length
            <= cuda_pointer_attribute(first, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
            + cuda_pointer_attribute(first, CU_POINTER_ATTRIBUTE_RANGE_SIZE))


cdef public int enable_gpu_direct(const Address* memory) noexcept nogil:
    """devices.pxd declares it."""
    cdef SavedContext saved
    cdef unsigned enabled = True
    if not is_cuda(memory.device):
        return fail(EPERM, "of device memory, a network card reaches only CUDA's")
    return cuda_enter(memory.device, &saved) or cuda_leave_with(&saved, cuda_check(
        cu().PointerSetAttribute(&enabled, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, memory.at),
        "ready this memory for GPUDirect"))
