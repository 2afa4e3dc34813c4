from pyx.includes.transport_api cimport skiff_host, skiff_transport

# Keeps the engine's callbacks, and returns the plug-in's table with its version and size set.
cdef extern skiff_transport* plugin_init(const skiff_host* host) noexcept nogil
cdef extern const skiff_host* engine() noexcept nogil
# The setting's text, or NULL if that is "auto".
cdef extern const char* setting_unless_auto(const void* settings, const char* name) noexcept nogil
cdef extern int fail_memory() noexcept nogil
# Fails with "cannot WHAT: ...". `cause` is an errno value; EMFILE and ENFILE override `code`.
cdef extern int fail_errno(int code, const char* what, int cause) noexcept nogil
cdef extern int fail_malformed(const char* what) noexcept nogil
