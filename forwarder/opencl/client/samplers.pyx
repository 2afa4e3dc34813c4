"""Samplers. A node makes its copy when a launch first uses one."""
from libc.stdint cimport uint64_t

from forwarder.opencl.cl cimport *
from forwarder.opencl.client.memory cimport largest_fact
from forwarder.opencl.client.model cimport Context, Sampler
from forwarder.opencl.client.objects cimport check, drop, hold, object_new, outcome, take_turn
from forwarder.opencl.client.queries cimport Query, give_int, give_pointer


cdef void destroy(void* object) noexcept nogil:
    drop((<Sampler*>object).context)


cdef public void* icd_CreateSampler(Context* context, unsigned normalized, unsigned addressing,
                                    unsigned filter, int* error) noexcept nogil:
    take_turn()
    if check(context, A_CONTEXT) or not largest_fact(context, CL_DEVICE_IMAGE_SUPPORT):
        return outcome(NULL, check(context, A_CONTEXT) or CL_INVALID_OPERATION, error)
    if (normalized > 1 or not CL_ADDRESS_NONE <= addressing <= CL_ADDRESS_MIRRORED_REPEAT
            or filter not in (CL_FILTER_NEAREST, CL_FILTER_LINEAR)
            or (addressing >= CL_ADDRESS_REPEAT and not normalized)):
        return outcome(NULL, CL_INVALID_VALUE, error)
    cdef Sampler* sampler = <Sampler*>object_new(sizeof(Sampler), A_SAMPLER, destroy)
    if sampler != NULL:
        sampler.context, sampler.modes = <Context*>hold(context), [normalized, addressing, filter]
    return outcome(sampler, 0, error)


cdef public void* icd_CreateSamplerWithProperties(Context* context, const uint64_t* list,
                                                  int* error) noexcept nogil:
    cdef unsigned[3] modes = [True, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST]
    while list != NULL and list[0] != 0:
        if not CL_SAMPLER_NORMALIZED_COORDS <= list[0] <= CL_SAMPLER_FILTER_MODE:
            return outcome(NULL, CL_INVALID_VALUE, error)
        modes[list[0] - CL_SAMPLER_NORMALIZED_COORDS] = list[1]
        list += 2
    return icd_CreateSampler(context, modes[0], modes[1], modes[2], error)


cdef public int icd_GetSamplerInfo(Sampler* sampler, unsigned name, size_t capacity, void* value,
                                   size_t* size) noexcept nogil:
    take_turn()
    cdef Query query = Query(capacity, value, size)
    if check(sampler, A_SAMPLER):
        return A_SAMPLER
    if name == CL_SAMPLER_REFERENCE_COUNT:
        return give_int(query, sampler.head.references)
    if name == CL_SAMPLER_CONTEXT:
        return give_pointer(query, sampler.context)
    if CL_SAMPLER_NORMALIZED_COORDS <= name <= CL_SAMPLER_FILTER_MODE:
        return give_int(query, sampler.modes[name - CL_SAMPLER_NORMALIZED_COORDS])
    return CL_INVALID_VALUE
