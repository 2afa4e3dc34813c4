"""Checks the arguments and the grid of a CUDA kernel, and launches it."""
from libc.errno cimport EINVAL
from libc.stdint cimport INT32_MAX, UINT16_MAX, uint32_t, uint64_t
from libc.string cimport memset

from pyx.base.errors cimport fail
from pyx.memory.cuda.modules cimport MAX_ARGUMENTS, Function
from pyx.memory.cuda.queues cimport Launch, queue_launch
from pyx.memory.memory_ops cimport Device, Grid, Value


cdef enum:
    DEFAULT_GROUP = 256
    WARP = 32
    MAX_GROUP_Z = 64

cdef struct FullLaunch:
    Launch launch
    uint64_t arguments[MAX_ARGUMENTS]


cdef int list_arguments(const Function* function, const Value* values, int count,
                        uint64_t* arguments) noexcept nogil:
    cdef size_t size
    cdef int at
    if count > MAX_ARGUMENTS or function.parameter_count not in (0, count):
        return fail(EINVAL, "the kernel has %d parameters, but was declared with %d",
                    function.parameter_count, count)
    for at in range(count):
        size = values[at].size if values[at].size > 0 else sizeof(void*)
        if function.parameter_count > 0 and function.parameter_sizes[at] != size:
            return fail(EINVAL, "the kernel's parameter %d has %zu bytes, but was declared with "
                        "%zu", at + 1, function.parameter_sizes[at], size)
        arguments[at] = (values[at].number.u64 if values[at].size > 0
                         else <uint64_t>values[at].pointer.at)
    return 0


cdef void choose_group(const Function* function, const Grid* grid, uint64_t* group) noexcept nogil:
    cdef uint64_t budget = max(min(function.max_threads, <int>DEFAULT_GROUP), 1)
    cdef int axis
    if grid.group[0] or grid.group[1] or grid.group[2]:
        for axis in range(3):
            group[axis] = max(grid.group[axis], <uint32_t>1)
        return
    cdef bint flat = grid.count[1] == 1 and grid.count[2] == 1
    group[0] = min(grid.count[0], budget, budget if flat else <uint64_t>WARP)
    group[1] = min(grid.count[1], budget // group[0])
    group[2] = min(grid.count[2], budget // (group[0] * group[1]), <uint64_t>MAX_GROUP_Z)


cdef int fill_launch(const Function* function, const Grid* grid, Launch* launch) noexcept nogil:
    cdef uint64_t group[3]
    cdef uint64_t groups
    cdef int axis
    if grid.shared_bytes > <uint32_t>function.max_shared_bytes:
        return fail(EINVAL, "the kernel can have %d bytes of dynamic shared memory, not %u",
                    function.max_shared_bytes, grid.shared_bytes)
    choose_group(function, grid, group)
    for axis in range(3):
        groups = (grid.count[axis] - 1) // group[axis] + 1
        if groups > <uint64_t>(INT32_MAX if axis == 0 else UINT16_MAX):
            return fail(EINVAL, "a launch of %lu groups along axis %d is more than CUDA allows",
                        groups, axis)
        launch.groups[axis], launch.group[axis] = <unsigned>groups, <unsigned>group[axis]
    launch.serial, launch.function = function.serial, <Function*>function
    launch.shared_bytes = grid.shared_bytes
    return 0


cdef int launch(Device* device, void* queue, void* loaded, const Value* values, int count,
                const Grid* grid) noexcept nogil:
    cdef Function* function = <Function*>loaded
    cdef FullLaunch full
    if not (grid.count[0] and grid.count[1] and grid.count[2]):
        return 0
    memset(&full.launch, 0, sizeof(Launch))  # launches are compared as bytes
    full.launch.argument_count = count
    return (list_arguments(function, values, count, full.arguments)
            or fill_launch(function, grid, &full.launch) or queue_launch(queue, &full.launch))


cdef void cuda_add_functions(MemoryOps* ops) noexcept nogil:
    ops.launch = launch
