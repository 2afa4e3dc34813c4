"""Keeps the engine's callbacks (skiff_host) for a plug-in's modules, and reports errors."""
from libc.errno cimport EMFILE, ENFILE, ENOMEM, EPROTO
from libc.string cimport strcmp, strerror

from pyx.includes.api cimport skiff_settings
from pyx.includes.transport_api cimport SKIFF_TRANSPORT_VERSION

cdef const skiff_host* services
cdef skiff_transport table


cdef skiff_transport* plugin_init(const skiff_host* host) noexcept nogil:
    global services
    services = host
    table.version, table.size = SKIFF_TRANSPORT_VERSION, sizeof(table)
    return &table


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
