"""The kernel functions of a built program, and all that checking a launch needs to know of them."""
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, strcmp, strdup

from forwarder.opencl.cl cimport *
from forwarder.opencl.client.exchange cimport ask
from forwarder.opencl.client.model cimport (
    BUFFER_HANDLE, IMAGE_HANDLE, LOCAL, SAMPLER_HANDLE, UNKNOWN, VALUE, Build, Parameter,
)
from forwarder.opencl.client.objects cimport slot_release, slot_take
from forwarder.opencl.client.programs cimport build_for, first_executable, is_executable
from forwarder.opencl.common.records cimport (
    Bytes, Fact, bytes_at, bytes_free, fact_bytes, facts_add_text, facts_find, facts_number,
    facts_text,
)
from forwarder.opencl.protocol cimport CODE, KERNEL, Order, order_of


cdef void routine_free(Program* program, Routine* routine) noexcept nogil:
    cdef unsigned at
    for at in range(program.build_count if routine.variants != NULL else 0):
        slot_release(routine.variants[at].slot, program.builds[at].device.node.bit)
        bytes_free(&routine.variants[at].facts)
    free(routine.variants)
    free(routine.parameters)
    free(routine.name)
    free(routine)


cdef void routines_clear(Program* program) noexcept nogil:
    while program.routines != NULL:
        routine, program.routines = program.routines, program.routines.next
        routine_free(program, routine)


cdef Variant* variant_for(const Program* program, const Routine* routine,
                          const Device* device) noexcept nogil:
    cdef const Build* build = build_for(program, device)
    cdef Variant* variant = &routine.variants[build - program.builds] if build != NULL else NULL
    return variant if variant != NULL and variant.slot else NULL


cdef int make_variant(const Build* build, const char* name, Variant* variant) noexcept nogil:
    cdef Bytes tail = bytes_at(NULL, 0)
    variant.slot = slot_take()
    if variant.slot == 0:
        return CL_OUT_OF_HOST_MEMORY
    cdef Order order = order_of(KERNEL, variant.slot)
    order.parent, order.source.slot = build.slot, build.device.head.slot
    facts_add_text(&tail, CODE, 0, name)
    cdef int status = ask(build.device.node, order, &tail, &variant.facts)
    bytes_free(&tail)
    cdef const Fact* required = facts_find(&variant.facts, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, 0)
    if required != NULL and required.status == 0:
        memcpy(variant.required_group, fact_bytes(required), min(required.size, 3 * sizeof(size_t)))
    variant.largest_group = facts_number(&variant.facts, CL_KERNEL_WORK_GROUP_SIZE, 0)
    variant.local_memory = facts_number(&variant.facts, CL_KERNEL_LOCAL_MEM_SIZE, 0)
    return status


cdef Parameter parameter_of(const Bytes* facts, unsigned index) noexcept nogil:
    cdef uint64_t space = facts_number(facts, CL_KERNEL_ARG_ADDRESS_QUALIFIER, index)
    cdef uint64_t access = facts_number(facts, CL_KERNEL_ARG_ACCESS_QUALIFIER, index)
    cdef const char* type = facts_text(facts, CL_KERNEL_ARG_TYPE_NAME, index)
    if space == 0:
        return Parameter(UNKNOWN, False, 0)
    if strcmp(type, "sampler_t") == 0:
        return Parameter(SAMPLER_HANDLE, True, 0)
    if access and access != CL_KERNEL_ARG_ACCESS_NONE:
        return Parameter(IMAGE_HANDLE, access == CL_KERNEL_ARG_ACCESS_READ_ONLY, 0)
    if space == CL_KERNEL_ARG_ADDRESS_LOCAL:
        return Parameter(LOCAL, True, 0)
    if space == CL_KERNEL_ARG_ADDRESS_PRIVATE:
        return Parameter(VALUE, True, 0)
    # A kernel may cast const away, so that is not trusted.
    return Parameter(BUFFER_HANDLE, space == CL_KERNEL_ARG_ADDRESS_CONSTANT, 0)


cdef int fill(Program* program, Routine* routine) noexcept nogil:
    cdef unsigned at, count
    cdef int status
    for at in range(program.build_count):
        if not is_executable(&program.builds[at]):
            continue
        status = make_variant(&program.builds[at], routine.name, &routine.variants[at])
        if program.builds[at].device.node.lost:
            continue
        count = facts_number(&routine.variants[at].facts, CL_KERNEL_NUM_ARGS, 0)
        if status or (routine.model != NULL and count != routine.parameter_count):
            return status or CL_INVALID_KERNEL_DEFINITION
        routine.model, routine.parameter_count = routine.model or &routine.variants[at], count
    if routine.model == NULL:
        return NODE_LOST
    routine.parameters = <Parameter*>calloc(routine.parameter_count + 1, sizeof(Parameter))
    if routine.parameters == NULL:
        return CL_OUT_OF_HOST_MEMORY
    for at in range(routine.parameter_count):
        routine.parameters[at] = parameter_of(&routine.model.facts, at)
    return 0


cdef int routine_add(Program* program, const char* name, Routine** added) noexcept nogil:
    cdef Routine* routine = <Routine*>calloc(1, sizeof(Routine))
    cdef int status = CL_OUT_OF_HOST_MEMORY
    if routine == NULL:
        return status
    routine.name = strdup(name)
    routine.variants = <Variant*>calloc(program.build_count, sizeof(Variant))
    if routine.name != NULL and routine.variants != NULL:
        program.kernel_count += 1  # so that no build starts meanwhile
        status = fill(program, routine)
        program.kernel_count -= 1
    if status:
        routine_free(program, routine)
        return status
    routine.next, program.routines = program.routines, routine
    added[0] = routine
    return 0


cdef int routine_named(Program* program, const char* name, Routine** found) noexcept nogil:
    cdef Routine* routine = program.routines
    if program.building or first_executable(program) == NULL:
        return CL_INVALID_PROGRAM_EXECUTABLE
    if name == NULL:
        return CL_INVALID_VALUE
    while routine != NULL and strcmp(routine.name, name) != 0:
        routine = routine.next
    if routine == NULL:
        return routine_add(program, name, found)
    found[0] = routine
    return 0
