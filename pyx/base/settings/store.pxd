from pyx.includes.api cimport skiff_settings

# A private copy of `given`, or freshly loaded settings when that is NULL.
cdef extern int settings_resolve(const skiff_settings* given, skiff_settings** out) noexcept nogil
# Any setting that is a number, a size, a time in seconds or a boolean.
cdef extern double setting_number(const skiff_settings* settings, const char* name) noexcept nogil
