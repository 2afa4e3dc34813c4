from pyx.includes.api cimport skiff_settings

# Gives the library's handle, or NULL with the reason as the last error.
cdef extern void* nvrtc_find(const skiff_settings* settings, int driver_major) noexcept nogil
