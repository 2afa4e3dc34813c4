"""Chooses and loads UCX, and keeps it from taking over the process."""
from libc.errno cimport ENODEV
from libc.stdio cimport snprintf
from libc.stdlib cimport getenv
from libc.string cimport strcpy, strncmp, strrchr
from posix.dlfcn cimport dlerror, dlsym
from posix.types cimport pid_t
from posix.unistd cimport getpid

from pyx.atomic cimport atomic_add, atomic_get
from pyx.linux cimport PATH_MAX, Dl_info, dladdr, realpath
from transports.common.host cimport engine, setting_unless_auto
from transports.common.loader cimport load_with
from transports.ucx.ucp cimport (
    UCS_LOG_FUNC_RC_CONTINUE, UCS_LOG_FUNC_RC_STOP, UCS_LOG_LEVEL_ERROR, UCS_LOG_LEVEL_FATAL,
    ucs_log_component_config_t, ucs_log_func_rc_t, ucs_log_level_t, ucs_log_push_handler,
    ucs_status_string, ucx_complaint, ucx_depth, ucx_names, ucx_table, va_list,
)


cdef extern from "<stdio.h>" nogil:
    int vsnprintf(char* text, size_t capacity, const char* format, va_list arguments)

cdef extern from "<locale.h>" nogil:
    void* LC_GLOBAL_LOCALE

cdef extern from "<link.h>" nogil:
    struct dl_phdr_info:
        const char* dlpi_name
    int dl_iterate_phdr(int (*visit)(dl_phdr_info*, size_t, void*) noexcept nogil, void* context)

ctypedef void* (*LocaleSetter)(void* locale) noexcept nogil

cdef char path[PATH_MAX]  # empty until UCX has loaded
cdef pid_t loaded_by
cdef int contexts
cdef LocaleSetter set_own_locale


cdef ucs_log_func_rc_t keep_quiet(const char* file, unsigned line, const char* function,
                                  ucs_log_level_t level, const ucs_log_component_config_t* part,
                                  const char* format, va_list arguments) noexcept nogil:
    if ucx_depth == 0 or level == UCS_LOG_LEVEL_FATAL or getenv("UCX_LOG_LEVEL") != NULL:
        return UCS_LOG_FUNC_RC_CONTINUE
    if level == UCS_LOG_LEVEL_ERROR:
        vsnprintf(ucx_complaint, sizeof(ucx_complaint), format, arguments)
    return UCS_LOG_FUNC_RC_STOP


cdef const char* library_cause(ucs_status_t status) noexcept nogil:
    return <const char*>ucx_complaint if ucx_complaint[0] else ucs_status_string(status)


cdef int library_fail(int code, const char* what, ucs_status_t status) noexcept nogil:
    cdef int result = engine().fail(code, "UCX cannot %s: %s", what, library_cause(status))
    ucx_complaint[0] = 0
    return result


cdef int open_file(const char* file, bint own_copy) noexcept nogil:
    global set_own_locale
    cdef const char* defaults[4]
    cdef void** functions = <void**>&ucx_table
    cdef Dl_info found
    cdef size_t at = 0
    # Without memory events UCX patches nothing, and keeps no cache of registrations.
    defaults[0], defaults[1] = "UCX_HANDLE_ERRORS=none", "UCX_DEBUG_SIGNO=0"
    defaults[2], defaults[3] = "UCX_MEM_EVENTS=n", NULL
    cdef void* handle = load_with(file, defaults, own_copy)
    while handle != NULL and ucx_names[at] != NULL:
        functions[at] = dlsym(handle, ucx_names[at])
        if functions[at] == NULL:
            return engine().fail(ENODEV, "%s is not UCX 1.13 or later (%s)", file, dlerror())
        at += 1
    if handle == NULL:
        return engine().fail(ENODEV, "UCX did not load (%s); install libucx0, or name a "
                             "libucp.so.0 in ucx_library", dlerror())
    dladdr(functions[0], &found)
    if realpath(found.dli_fname, path) == NULL:
        snprintf(path, sizeof(path), "%s", found.dli_fname)
    set_own_locale = <LocaleSetter>dlsym(handle, "uselocale") if own_copy else NULL
    ucs_log_push_handler(keep_quiet)
    return 0


cdef int note_if_ucp(dl_phdr_info* library, size_t size, void* file) noexcept nogil:
    # A wheel may have renamed its copy to something like libucp-1a2b3c4d.so.0.
    cdef const char* name = strrchr(library.dlpi_name, ord("/"))
    if name == NULL or strncmp(name, "/libucp", 7) != 0 or name[7] not in b".-":
        return False
    snprintf(<char*>file, PATH_MAX, "%s", library.dlpi_name)
    return True


cdef int open_best(const skiff_settings* settings) noexcept nogil:
    cdef const char* named = setting_unless_auto(settings, "ucx_library")
    cdef char file[PATH_MAX]
    cdef Dl_info ours
    if named != NULL:
        return open_file(named, False)
    if dl_iterate_phdr(note_if_ucp, file):
        return open_file(file, False)
    if open_file("libucp.so.0", False) == 0:
        return 0
    # PyPI's libucx comes last, since it has no InfiniBand modules. It lies beside our package.
    dladdr(path, &ours)
    snprintf(file, sizeof(file), "%.*s/../../libucx/lib/libucp.so.0",
             <int>(strrchr(ours.dli_fname, ord("/")) - ours.dli_fname), ours.dli_fname)
    return open_file(file, False) and open_file("libucp.so.0", False)


cdef int library_load(const skiff_settings* settings) noexcept nogil:
    """Called before each link is made."""
    global loaded_by, contexts
    cdef char file[PATH_MAX]
    cdef int result = 0
    if path[0] == 0:
        result = open_best(settings)
    elif loaded_by != getpid() and atomic_get(&contexts) > 0:
        # The UCX that a forked child inherits still counts on a thread of the parent's.
        result = open_file(strcpy(file, path), True)
        contexts = 0 if result == 0 else contexts
    if result < 0:
        return result
    loaded_by = getpid()
    ucx_complaint[0] = 0
    if set_own_locale != NULL:
        set_own_locale(LC_GLOBAL_LOCALE)  # that copy's C library has not seen this thread start
    return 0


cdef const char* library_path() noexcept nogil:
    return path


cdef void library_use(int change) noexcept nogil:
    atomic_add(&contexts, change)
