from libc.stdint cimport uint64_t

from pyx.includes.opencl cimport cl_icd_dispatch


cdef extern from * nogil:
    """
    #define OPENCL_CALLS(X) \
        X(BuildProgram) X(CreateBuffer) X(CreateCommandQueue) X(CreateContext) X(CreateKernel) \
        X(CreateProgramWithBinary) X(CreateProgramWithSource) X(EnqueueCopyBuffer) \
        X(EnqueueFillBuffer) X(EnqueueMapBuffer) X(EnqueueMarkerWithWaitList) \
        X(EnqueueNDRangeKernel) X(EnqueueReadBuffer) X(EnqueueWriteBuffer) X(Finish) X(Flush) \
        X(GetCommandQueueInfo) X(GetContextInfo) X(GetDeviceIDs) X(GetDeviceInfo) X(GetEventInfo) \
        X(GetKernelArgInfo) X(GetKernelInfo) X(GetKernelWorkGroupInfo) X(GetMemObjectInfo) \
        X(GetPlatformIDs) X(GetPlatformInfo) X(GetProgramBuildInfo) X(GetProgramInfo) \
        X(ReleaseEvent) X(ReleaseKernel) X(ReleaseMemObject) X(ReleaseProgram) X(RetainContext) \
        X(SetKernelArg) X(WaitForEvents)
    #define OPENCL_FIELD(name) __typeof__(cl##name) *cl##name;
    #define OPENCL_NAME(name) "cl" #name,
    #define opencl_call_name(index) ((const char *[]){OPENCL_CALLS(OPENCL_NAME)}[index])
    typedef struct { OPENCL_CALLS(OPENCL_FIELD) } cl_icd_dispatch;
    """
    # The function that belongs in that field of the table.
    const char* opencl_call_name(size_t index)

cdef enum:
    MAX_OPENCL_DEVICES = 64  # in all, and in one context

cdef extern int opencl_load() noexcept nogil
cdef extern const cl_icd_dispatch* cl() noexcept nogil
# 0 for success. Otherwise it fails with ENOMEM or EIO: "OpenCL could not ACTION".
cdef extern int opencl_check(int status, const char* action) noexcept nogil
# `query` is a clGet...Info function. The first gives a number or an object, or 0 if it fails. The
# second gives a text, or an empty one if that does not fit.
cdef extern uint64_t opencl_number(void* query, void* object, unsigned name) noexcept nogil
cdef extern char* opencl_text(void* query, void* object, unsigned name, char* text,
                              size_t capacity) noexcept nogil
