"""Keeps the engine's callbacks (skiff_host) for a plug-in's modules, and reports errors."""
from libc.errno cimport EMFILE, ENFILE, ENOMEM, EPROTO
from libc.string cimport strcmp, strerror

from pyx.includes.api cimport skiff_settings

cdef const skiff_host* services


cdef void engine_set(const skiff_host* host) noexcept nogil:
    global services
    services = host


cdef const skiff_host* engine() noexcept nogil:
    return services


cdef const char* setting_unless_auto(const void* settings, const char* name) noexcept nogil:
    cdef const char* value = services.setting(<const skiff_settings*>settings, name)
    return value if strcmp(value, "auto") != 0 else NULL


cdef int fail_memory() noexcept nogil:
    return services.fail(ENOMEM, "out of memory")


cdef int fail_errno(int code, const char* what, int cause) noexcept nogil:
    return services.fail(cause if cause in (EMFILE, ENFILE) else code, "cannot %s: %s", what,
                         strerror(cause))


cdef int fail_malformed(const char* what) noexcept nogil:
    return services.fail(EPROTO, "%s is malformed", what)
