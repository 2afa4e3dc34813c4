"""Loads the ICD loader, and checks and queries through it."""
from libc.errno cimport EIO, ENODEV, ENOMEM
from posix.dlfcn cimport dlerror

from pyx.base.errors cimport fail
from pyx.includes.opencl cimport (
    CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, icd_loader_open,
)
from pyx.memory.driver cimport Library, library_bind

ctypedef int (*Query)(void* object, unsigned name, size_t capacity, void* value,
                      size_t* size) noexcept nogil

cdef cl_icd_dispatch api


cdef int opencl_load() noexcept nogil:
    cdef Library library = Library(icd_loader_open(), NULL)
    cdef size_t at
    if library.handle == NULL:
        return fail(ENODEV, "OpenCL is not installed (on Debian, pocl-opencl-icd runs it on the "
                    "CPU): %s", dlerror())
    for at in range(sizeof(api) // sizeof(void*)):
        library_bind(&library, <void**>&api + at, opencl_call_name(at))
    if library.missing != NULL:
        return fail(ENODEV, "libOpenCL.so.1 lacks %s; Skiff needs OpenCL 1.2", library.missing)
    return 0


cdef const cl_icd_dispatch* cl() noexcept nogil:
    return &api


cdef int opencl_check(int status, const char* action) noexcept nogil:
    if status == 0:
        return 0
    if status == CL_MEM_OBJECT_ALLOCATION_FAILURE or status == CL_OUT_OF_HOST_MEMORY:
        return fail(ENOMEM, "OpenCL could not %s: out of memory (error %d)", action, status)
    return fail(EIO, "OpenCL could not %s (error %d in CL/cl.h)", action, status)


cdef uint64_t opencl_number(void* query, void* object, unsigned name) noexcept nogil:
    cdef uint64_t number = 0  # a narrower one fills the low bytes
    return number if (<Query>query)(object, name, sizeof(number), &number, NULL) == 0 else 0


cdef char* opencl_text(void* query, void* object, unsigned name, char* text,
                       size_t capacity) noexcept nogil:
    if (<Query>query)(object, name, capacity, text, NULL) != 0:
        text[0] = 0
    return text
