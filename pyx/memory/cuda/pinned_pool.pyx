"""A pool of pinned memory for enqueued calls. It never shrinks, since unpinning waits for the GPU.

The memory is ours, and not cuMemHostAlloc's, so that it outlasts the driver when the process exits.
"""
from libc.errno cimport ENODEV
from posix.mman cimport (
    MADV_DONTFORK, MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, madvise, mmap,
    munmap,
)

from pyx.base.errors cimport fail, fail_memory
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.memory.cuda.api cimport (
    CU_MEMHOSTREGISTER_PORTABLE, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, cu, cuda_check,
    cuda_pointer_attribute,
)
from pyx.memory.cuda.context cimport SavedContext, cuda_enter, cuda_leave_with

cdef enum:
    MIN_BITS = 8
    MIN_MAPPING = 1 << 20

cdef pthread_mutex_t lock
cdef void* idle[64]  # for each power of two, a list through the first word of each block


cdef int bits_for(size_t size) noexcept nogil:
    cdef int bits = MIN_BITS
    while <size_t>1 << bits < size:
        bits += 1
    return bits


cdef void pinned_put(void* memory, size_t size) noexcept nogil:
    pthread_mutex_lock(&lock)
    (<void**>memory)[0], idle[bits_for(size)] = idle[bits_for(size)], memory
    pthread_mutex_unlock(&lock)


cdef int pin(char* memory, size_t length) noexcept nogil:
    cdef int result = cuda_check(cu().MemHostRegister(memory, length, CU_MEMHOSTREGISTER_PORTABLE),
                                 "pin memory")
    if result == 0 and (cuda_pointer_attribute(memory, CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
                        != <size_t>memory):
        cu().MemHostUnregister(memory)
        return fail(ENODEV, "enqueued calls need a GPU that can use the host's own addresses")
    return result


cdef int map_blocks(Device* device, size_t size, void** first) noexcept nogil:
    cdef SavedContext saved
    cdef size_t at, length = max(size, <size_t>MIN_MAPPING)
    cdef char* memory = <char*>mmap(NULL, length, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    if memory == MAP_FAILED:
        return fail_memory()
    # Otherwise a fork would give this process new pages, and leave the GPU with the old.
    madvise(memory, length, MADV_DONTFORK)
    cdef int result = cuda_enter(device, &saved) or cuda_leave_with(&saved, pin(memory, length))
    if result < 0:
        munmap(memory, length)
        return result
    for at in range(1, length // size):
        pinned_put(memory + at * size, size)
    first[0] = memory
    return 0


cdef int pinned_get(Device* device, size_t size, void** memory) noexcept nogil:
    cdef int bits = bits_for(size)
    pthread_mutex_lock(&lock)
    memory[0] = idle[bits]
    if memory[0] != NULL:
        idle[bits] = (<void**>memory[0])[0]
    pthread_mutex_unlock(&lock)
    return 0 if memory[0] != NULL else map_blocks(device, <size_t>1 << bits, memory)
