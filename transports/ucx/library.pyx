"""Chooses and loads a copy of UCX, without its signal handlers, memory hooks or log output."""
from libc.errno cimport ENODEV
from libc.stdio cimport snprintf
from libc.stdlib cimport getenv, malloc
from libc.string cimport memcpy, strncmp, strrchr
from posix.dlfcn cimport dlerror, dlsym
from posix.unistd cimport F_OK, access, getpid

from pyx.includes.atomic cimport atomic_get
from pyx.includes.linux cimport PATH_MAX, Dl_info, dladdr, realpath
from pyx.includes.loaded cimport dl_iterate_phdr, dl_phdr_info
from pyx.includes.stdc cimport va_list, vsnprintf
from transports.common.host cimport engine, fail_memory, setting_unless_auto
from transports.common.loader cimport dlopen_with_env
from transports.ucx.ucp cimport *

cdef Library* chosen
cdef bint was_preloaded  # the process had loaded it already, for UCXX or an MPI
cdef Library* system_copy


cdef ucs_log_func_rc_t log_handler(const char* file, unsigned line, const char* function,
                                   ucs_log_level_t level, const ucs_log_component_config_t* part,
                                   const char* format, va_list arguments) noexcept nogil:
    if ucx_depth == 0 or level == UCS_LOG_LEVEL_FATAL or getenv("UCX_LOG_LEVEL") != NULL:
        return UCS_LOG_FUNC_RC_CONTINUE
    if level == UCS_LOG_LEVEL_ERROR:
        vsnprintf(ucx_last_error, sizeof(ucx_last_error), format, arguments)
    return UCS_LOG_FUNC_RC_STOP


cdef const char* library_cause(const Library* ucx, ucs_status_t status) noexcept nogil:
    return <const char*>ucx_last_error if ucx_last_error[0] else ucs_status_string(ucx, status)


cdef int library_fail(const Library* ucx, int code, const char* what,
                      ucs_status_t status) noexcept nogil:
    cdef int result = engine().fail(code, "UCX cannot %s: %s", what, library_cause(ucx, status))
    ucx_last_error[0] = 0
    return result


cdef int open_file(const char* file, bint new_namespace, Library** out) noexcept nogil:
    cdef const char* defaults[4]
    cdef Library ucx
    cdef void** functions = <void**>&ucx.functions
    cdef Dl_info found
    cdef size_t at = 0
    # Without memory events UCX patches nothing, and keeps no cache of registrations.
    defaults[0], defaults[1] = "UCX_HANDLE_ERRORS=none", "UCX_DEBUG_SIGNO=0"
    defaults[2], defaults[3] = "UCX_MEM_EVENTS=n", NULL
    cdef void* handle = dlopen_with_env(file, defaults, new_namespace)
    if handle == NULL:
        return engine().fail(ENODEV, "UCX did not load (%s); install libucx0, or name a "
                             "libucp.so.0 in ucx_library", dlerror())
    while ucx_names[at] != NULL:
        functions[at] = dlsym(handle, ucx_names[at])
        if functions[at] == NULL:
            return engine().fail(ENODEV, "%s is not UCX 1.13 or later (%s)", file, dlerror())
        at += 1
    ucx.functions.use_locale = dlsym(handle, "uselocale") if new_namespace else NULL
    dladdr(functions[0], &found)
    if realpath(found.dli_fname, ucx.path) == NULL:
        snprintf(ucx.path, sizeof(ucx.path), "%s", found.dli_fname)
    snprintf(ucx.version, sizeof(ucx.version), "%s", ucp_get_version_string(&ucx))
    ucx.process, ucx.contexts = getpid(), 0
    cdef void* copy = malloc(sizeof(ucx))
    if copy == NULL:
        return fail_memory()
    ucs_log_push_handler(&ucx, log_handler)
    out[0] = <Library*>memcpy(copy, &ucx, sizeof(ucx))
    return 0


cdef int match_libucp(dl_phdr_info* library, size_t size, void* file) noexcept nogil:
    # A wheel may have renamed its copy to something like libucp-1a2b3c4d.so.0.
    cdef const char* name = strrchr(library.dlpi_name, ord("/"))
    if name == NULL or strncmp(name, "/libucp", 7) != 0 or name[7] not in b".-":
        return False
    snprintf(<char*>file, PATH_MAX, "%s", library.dlpi_name)
    return True


cdef int open_system(bint new_namespace, Library** out) noexcept nogil:
    cdef char file[PATH_MAX]
    cdef Dl_info ours
    cdef int result = open_file("libucp.so.0", new_namespace, out)
    # PyPI's libucx comes last, since it has no InfiniBand modules. It lies beside our package.
    dladdr(&chosen, &ours)
    snprintf(file, sizeof(file), "%.*s/../../libucx/lib/libucp.so.0",
             <int>(strrchr(ours.dli_fname, ord("/")) - ours.dli_fname), ours.dli_fname)
    return open_file(file, new_namespace, out) if result < 0 and access(file, F_OK) == 0 else result


cdef int choose(const skiff_settings* settings) noexcept nogil:
    global was_preloaded
    cdef const char* named = setting_unless_auto(settings, "ucx_library")
    cdef char present[PATH_MAX]
    cdef bint any_present = dl_iterate_phdr(match_libucp, present)
    if named != NULL:
        # With plain dlopen, it would use the other copy's libucs and libuct.
        return open_file(named, any_present, &chosen)
    was_preloaded = any_present
    return open_file(present, False, &chosen) if any_present else open_system(False, &chosen)


cdef int prepare_for_use(Library** place) noexcept nogil:
    # The UCX that a forked child inherits may still depend on a thread of the parent's.
    if (place[0].process != getpid() and atomic_get(&place[0].contexts) > 0
            and open_file(place[0].path, True, place) < 0):
        return -ENODEV
    place[0].process = getpid()
    ucx_last_error[0] = 0
    return 0


cdef int library_load(const skiff_settings* settings, Library** out) noexcept nogil:
    cdef int result = (choose(settings) if chosen == NULL else 0) or prepare_for_use(&chosen)
    out[0] = chosen
    return result


cdef bint library_is_release(const Library* ucx, const char* version) noexcept nogil:
    cdef const char* ours = &ucx.version[0]
    return strncmp(ours, version, strrchr(ours, ord(".")) + 1 - ours) == 0


cdef Library* library_for_peer(const char* version) noexcept nogil:
    """If the peer's release differs from our preloaded copy, it probably has the system's UCX."""
    if not was_preloaded or library_is_release(chosen, version):
        return chosen
    if ((system_copy == NULL and open_system(True, &system_copy) < 0)
            or prepare_for_use(&system_copy)):
        return chosen
    return system_copy
