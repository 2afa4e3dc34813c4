# Builds the argument list of a kernel that Skiff has generated, and launches it.
from libc.stdint cimport uint32_t, uint64_t

from pyx.includes.api cimport SKIFF_CUDA
from pyx.memory.device_queue cimport (
    BOUNCE_SIZE, DeviceQueue, device_queue_finish, device_queue_launch,
)
from pyx.memory.memory_ops cimport Address, Device, Grid, Value

cdef enum:
    MAX_VALUES = 80  # two for each of a portable kernel's parameters, and a few of our own

cdef struct Call:
    int count
    Value values[MAX_VALUES]


cdef inline uint32_t group_size(const Device* device) noexcept nogil:
    """Fixed, since PoCL compiles again for each size. On a CPU, each work-item loops instead."""
    if device.is_cpu:
        return 1
    return 256 if device.ops.code == SKIFF_CUDA else 128


cdef inline uint64_t divided_up(uint64_t whole, uint64_t part) noexcept nogil:
    return whole // part + (whole % part != 0)


cdef inline void add_number(Call* call, uint64_t number) noexcept nogil:
    cdef Value* value = &call.values[call.count]
    value.pointer = Address(NULL, NULL, NULL)
    value.number.u64 = number
    value.size = sizeof(number)
    call.count += 1


cdef inline void add_memory(Call* call, Address memory) noexcept nogil:
    add_number(call, 0)
    call.values[call.count - 1].pointer = memory
    call.values[call.count - 1].size = 0


cdef inline void add_address(Call* call, Address address) noexcept nogil:
    """As a pointer and a distance from it, because OpenCL can pass only the start of a buffer."""
    cdef uint64_t distance = 0
    if address.buffer != NULL:
        distance, address.at = <uint64_t>address.at, NULL
    add_memory(call, address)
    add_number(call, distance)


cdef inline int launch_groups(DeviceQueue* queue, void* function, const Call* call,
                              uint64_t groups) noexcept nogil:
    cdef Grid grid
    grid.group[0] = group_size(queue.device)
    grid.count[0] = groups * grid.group[0]
    grid.count[1] = grid.count[2] = grid.group[1] = grid.group[2] = 1
    grid.shared_bytes = 0
    return device_queue_launch(queue, function, &call.values[0], call.count, &grid)


cdef inline int reserve_arguments(DeviceQueue* queue, uint64_t size) noexcept nogil:
    return device_queue_finish(queue) if queue.arguments_used + size > BOUNCE_SIZE else 0
