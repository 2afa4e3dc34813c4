from pyx.includes.api cimport skiff_settings

# In the order of the log_level setting's words.
cdef enum Level:
    LOG_OFF
    LOG_ERROR
    LOG_WARNING
    LOG_INFO
    LOG_DEBUG

cdef extern const char* level_name(int level) noexcept nogil
# Leaves errno and this thread's last error alone.
cdef extern void log_write(const skiff_settings* settings, Level level, const char* format,
                           ...) noexcept nogil
cdef extern int log_check(const skiff_settings* settings) noexcept nogil
