"""Samplers. A node creates its native sampler when a launch first uses it."""
from libc.stdint cimport uint64_t

from forwarder.opencl.client.api.memory cimport max_over_devices
from forwarder.opencl.client.core.objects cimport (
    check, drop, hold, lock_until_return, object_new, object_or_error,
)
from forwarder.opencl.client.core.queries cimport Query, give_int, give_pointer
from forwarder.opencl.client.core.types cimport Context, Sampler
from pyx.includes.opencl cimport *


cdef void destroy(void* object) noexcept nogil:
    drop((<Sampler*>object).context)


cdef public void* icd_CreateSampler(Context* context, unsigned normalized, unsigned addressing,
                                    unsigned filter, int* error) noexcept nogil:
    lock_until_return()
    if check(context, KIND_CONTEXT) or not max_over_devices(context, CL_DEVICE_IMAGE_SUPPORT):
        return object_or_error(NULL, check(context, KIND_CONTEXT) or CL_INVALID_OPERATION, error)
    if (normalized > 1 or not CL_ADDRESS_NONE <= addressing <= CL_ADDRESS_MIRRORED_REPEAT
            or filter not in (CL_FILTER_NEAREST, CL_FILTER_LINEAR)
            or (addressing >= CL_ADDRESS_REPEAT and not normalized)):
        return object_or_error(NULL, CL_INVALID_VALUE, error)
    cdef Sampler* sampler = <Sampler*>object_new(sizeof(Sampler), KIND_SAMPLER, destroy)
    if sampler != NULL:
        sampler.context, sampler.modes = <Context*>hold(context), [normalized, addressing, filter]
    return object_or_error(sampler, 0, error)


cdef public void* icd_CreateSamplerWithProperties(Context* context, const uint64_t* list,
                                                  int* error) noexcept nogil:
    cdef unsigned[3] modes = [True, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST]
    while list != NULL and list[0] != 0:
        if not CL_SAMPLER_NORMALIZED_COORDS <= list[0] <= CL_SAMPLER_FILTER_MODE:
            return object_or_error(NULL, CL_INVALID_VALUE, error)
        modes[list[0] - CL_SAMPLER_NORMALIZED_COORDS] = list[1]
        list += 2
    return icd_CreateSampler(context, modes[0], modes[1], modes[2], error)


cdef public int icd_DescribeSampler(Sampler* sampler, unsigned name, Query query) noexcept nogil:
    if name == CL_SAMPLER_CONTEXT:
        return give_pointer(query, sampler.context)
    if CL_SAMPLER_NORMALIZED_COORDS <= name <= CL_SAMPLER_FILTER_MODE:
        return give_int(query, sampler.modes[name - CL_SAMPLER_NORMALIZED_COORDS])
    return CL_INVALID_VALUE
