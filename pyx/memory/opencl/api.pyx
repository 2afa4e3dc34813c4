"""Loads OpenCL's installable client driver loader."""
from libc.errno cimport EIO, ENODEV, ENOMEM
from posix.dlfcn cimport RTLD_LOCAL, RTLD_NOW, dlerror, dlopen

from pyx.base.errors cimport fail
from pyx.memory.driver cimport Library, library_bind

cdef OpenCl api


cdef void bind_all(Library* library) noexcept nogil:
    library_bind(library, &api.GetPlatformInfo, "clGetPlatformInfo")
    library_bind(library, &api.GetDeviceInfo, "clGetDeviceInfo")
    library_bind(library, &api.GetContextInfo, "clGetContextInfo")
    library_bind(library, &api.GetCommandQueueInfo, "clGetCommandQueueInfo")
    library_bind(library, &api.GetMemObjectInfo, "clGetMemObjectInfo")
    library_bind(library, &api.GetProgramInfo, "clGetProgramInfo")
    library_bind(library, &api.GetKernelInfo, "clGetKernelInfo")
    library_bind(library, &api.GetEventInfo, "clGetEventInfo")
    library_bind(library, &api.GetProgramBuildInfo, "clGetProgramBuildInfo")
    library_bind(library, &api.GetKernelWorkGroupInfo, "clGetKernelWorkGroupInfo")
    library_bind(library, &api.RetainContext, "clRetainContext")
    library_bind(library, &api.ReleaseMemObject, "clReleaseMemObject")
    library_bind(library, &api.ReleaseProgram, "clReleaseProgram")
    library_bind(library, &api.ReleaseKernel, "clReleaseKernel")
    library_bind(library, &api.ReleaseEvent, "clReleaseEvent")
    library_bind(library, &api.Flush, "clFlush")
    library_bind(library, &api.Finish, "clFinish")
    library_bind(library, &api.EnqueueReadBuffer, "clEnqueueReadBuffer")
    library_bind(library, &api.EnqueueWriteBuffer, "clEnqueueWriteBuffer")
    library_bind(library, &api.GetPlatformIDs, "clGetPlatformIDs")
    library_bind(library, &api.GetDeviceIDs, "clGetDeviceIDs")
    library_bind(library, &api.CreateContext, "clCreateContext")
    library_bind(library, &api.CreateCommandQueue, "clCreateCommandQueue")
    library_bind(library, &api.CreateBuffer, "clCreateBuffer")
    library_bind(library, &api.EnqueueMapBuffer, "clEnqueueMapBuffer")
    library_bind(library, &api.EnqueueFillBuffer, "clEnqueueFillBuffer")
    library_bind(library, &api.EnqueueCopyBuffer, "clEnqueueCopyBuffer")
    library_bind(library, &api.EnqueueMarkerWithWaitList, "clEnqueueMarkerWithWaitList")
    library_bind(library, &api.WaitForEvents, "clWaitForEvents")
    library_bind(library, &api.CreateProgramWithSource, "clCreateProgramWithSource")
    library_bind(library, &api.CreateProgramWithBinary, "clCreateProgramWithBinary")
    library_bind(library, &api.BuildProgram, "clBuildProgram")
    library_bind(library, &api.CreateKernel, "clCreateKernel")
    library_bind(library, &api.GetKernelArgInfo, "clGetKernelArgInfo")
    library_bind(library, &api.SetKernelArg, "clSetKernelArg")
    library_bind(library, &api.EnqueueNDRangeKernel, "clEnqueueNDRangeKernel")


cdef int opencl_load() noexcept nogil:
    cdef Library library = Library(dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL), NULL)
    if library.handle == NULL:
        return fail(ENODEV, "OpenCL is not installed (on Debian, pocl-opencl-icd runs it on the "
                    "CPU): %s", dlerror())
    bind_all(&library)
    if library.missing != NULL:
        return fail(ENODEV, "libOpenCL.so.1 lacks %s; Skiff needs OpenCL 1.2", library.missing)
    return 0


cdef const OpenCl* cl() noexcept nogil:
    return &api


cdef int opencl_check(int status, const char* action) noexcept nogil:
    if status == 0:
        return 0
    if status == CL_MEM_OBJECT_ALLOCATION_FAILURE or status == CL_OUT_OF_HOST_MEMORY:
        return fail(ENOMEM, "OpenCL could not %s: out of memory (error %d)", action, status)
    return fail(EIO, "OpenCL could not %s (error %d in CL/cl.h)", action, status)


cdef uint64_t opencl_fact(Query query, void* object, unsigned name) noexcept nogil:
    cdef uint64_t fact = 0  # a narrower one fills the low bytes
    return fact if query(object, name, sizeof(fact), &fact, NULL) == 0 else 0


cdef char* opencl_text(Query query, void* object, unsigned name, char* text,
                       size_t capacity) noexcept nogil:
    if query(object, name, capacity, text, NULL) != 0:
        text[0] = 0
    return text
