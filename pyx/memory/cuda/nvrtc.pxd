# `driver_major` is 13 for a driver of CUDA 13.x, and `architecture` 90 for sm_90.
from pyx.base.files cimport Bytes
from pyx.includes.api cimport skiff_settings

cdef extern int nvrtc_compile(const skiff_settings* settings, int driver_major, int architecture,
                              const char* source, bint every_function_on_device,
                              Bytes* binary) noexcept nogil
cdef extern int nvrtc_describe(const skiff_settings* settings, int driver_major, int architecture,
                               char* text, size_t capacity) noexcept nogil
