"""The log, which is silent unless log_level asks for it. Each event is one line, and one write."""
from libc.errno cimport EINVAL, EMFILE, errno
from libc.stdio cimport snprintf
from libc.string cimport strcmp, strerror, strlen
from libc.time cimport strftime, tm
from posix.fcntl cimport O_APPEND, O_CLOEXEC, O_CREAT, O_NONBLOCK, O_WRONLY, open
from posix.time cimport CLOCK_REALTIME, clock_gettime, timespec
from posix.types cimport time_t
from posix.unistd cimport STDERR_FILENO, close, getpid, write

from pyx.base.errors cimport fail
from pyx.base.settings.store cimport setting_number
from pyx.includes.api cimport skiff_settings_get
from pyx.includes.linux cimport POLLOUT, poll, pollfd
from pyx.includes.stdc cimport va_end, va_list, va_start, vsnprintf


cdef extern from "<time.h>" nogil:
    tm* gmtime_r(const time_t* seconds, tm* parts)

cdef enum:
    MAX_LINE = 2048


cdef const char* level_name(int level) noexcept nogil:
    cdef const char** names = ["off", "error", "warning", "info", "debug"]
    return names[level] if level <= LOG_DEBUG else NULL


cdef int open_log(const skiff_settings* settings) noexcept nogil:
    """The file is opened for each line, so that it can be rotated."""
    cdef const char* path = skiff_settings_get(settings, "log_file")
    if strcmp(path, "stderr") == 0:
        return STDERR_FILENO
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0o600)


cdef void close_log(const skiff_settings* settings, int file) noexcept nogil:
    if file >= 0 and strcmp(skiff_settings_get(settings, "log_file"), "stderr") != 0:
        close(file)


cdef int log_check(const skiff_settings* settings) noexcept nogil:
    if <int>setting_number(settings, "log_level") == LOG_OFF:
        return 0
    cdef int file = open_log(settings)
    if file < 0:
        return fail(EMFILE if errno == EMFILE else EINVAL, "cannot write to the log_file %s: %s",
                    skiff_settings_get(settings, "log_file"), strerror(errno))
    close_log(settings, file)
    return 0


cdef size_t begin_line(char* line, Level level) noexcept nogil:
    cdef timespec moment
    cdef tm parts
    clock_gettime(CLOCK_REALTIME, &moment)
    cdef size_t used = strftime(line, MAX_LINE, "%FT%T", gmtime_r(&moment.tv_sec, &parts))
    return used + snprintf(line + used, MAX_LINE - used, ".%06ldZ skiff[%d] %s: ",
                           moment.tv_nsec // 1000, getpid(), level_name(level))


cdef void log_write(const skiff_settings* settings, Level level, const char* format,
                    ...) noexcept nogil:
    cdef char line[MAX_LINE]
    cdef va_list arguments
    cdef int saved = errno
    if <int>level > <int>setting_number(settings, "log_level"):
        return
    cdef size_t at = begin_line(line, level)
    va_start(arguments, format)
    vsnprintf(line + at, MAX_LINE - at, format, arguments)
    va_end(arguments)
    cdef size_t end = strlen(line)
    # Text from a peer must not be able to forge a line or send a terminal's escape sequence.
    for at in range(end):
        if <unsigned char>line[at] < ord(" ") or line[at] == 0x7f:
            line[at] = ord(" ")
    line[end] = ord("\n")
    cdef int file = open_log(settings)
    # Any client can cause a line, so a full or broken pipe must not block us or raise SIGPIPE.
    cdef pollfd writable = pollfd(file, POLLOUT, 0)
    if poll(&writable, 1, 0) > 0 and writable.revents == POLLOUT and write(file, line, end + 1) < 0:
        pass  # there is nowhere to report it
    close_log(settings, file)
    (&errno)[0] = saved
