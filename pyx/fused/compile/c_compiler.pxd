# The host's counterparts of compile, describe_compiler and load in MemoryOps.
from pyx.base.files cimport Bytes
from pyx.includes.api cimport skiff_settings

cdef extern int c_describe_compiler(const skiff_settings* settings, char* text,
                                    size_t capacity) noexcept nogil
cdef extern int c_compile(const skiff_settings* settings, const char* source,
                          Bytes* binary) noexcept nogil
# `library` is for dlclose.
cdef extern int c_load(const Bytes* binary, const char* name, void** library,
                       void** function) noexcept nogil
