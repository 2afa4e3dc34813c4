"""Loads libfabric at run time, and looks up a provider."""
from libc.errno cimport ENODEV
from libc.string cimport strdup
from posix.dlfcn cimport dlerror, dlsym

from transports.common.host cimport engine, fail_memory
from transports.common.loader cimport dlopen_with_env
from transports.fabric.libfabric cimport *

cdef Library functions


cdef const Library* library() noexcept nogil:
    return &functions


cdef bint look_up(void* handle, const char* name, void* place) noexcept nogil:
    (<void**>place)[0] = dlsym(handle, name)
    return (<void**>place)[0] != NULL


cdef int library_load() noexcept nogil:
    cdef const char* defaults[2]
    if functions.fabric != NULL:
        return 0
    # Debian's libfabric brings in libinfinipath, which would take over six signals.
    defaults[0], defaults[1] = "IPATH_NO_BACKTRACE=1", NULL
    cdef void* handle = dlopen_with_env("libfabric.so.1", defaults, False)
    if (handle != NULL and look_up(handle, "fi_version", &functions.version)
            and look_up(handle, "fi_strerror", &functions.strerror)
            and look_up(handle, "fi_dupinfo", &functions.dupinfo)
            and look_up(handle, "fi_freeinfo", &functions.freeinfo)
            and look_up(handle, "fi_getinfo", &functions.getinfo)
            and look_up(handle, "fi_fabric", &functions.fabric)):
        return 0
    return engine().fail(ENODEV, "libfabric did not load (%s); install libfabric1", dlerror())


cdef int library_find(const char* provider, const char* source, fi_info** found) noexcept nogil:
    cdef fi_info* hints = functions.dupinfo(NULL)
    if hints == NULL:
        return fail_memory()
    hints.caps, hints.mode = FI_MSG, FI_CONTEXT | FI_CONTEXT2
    hints.ep_attr.type = FI_EP_RDM
    hints.ep_attr.max_msg_size = SLOT_SIZE  # or EFA would offer an endpoint for 8 KiB first
    hints.domain_attr.threading = FI_THREAD_DOMAIN
    hints.domain_attr.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY
    hints.fabric_attr.prov_name = strdup(provider)
    cdef int result = functions.getinfo(FI_VERSION(1, 9), source, NULL,
                                        FI_SOURCE if source != NULL else 0, hints, found)
    functions.freeinfo(hints)
    if result == 0:
        return 0
    return engine().fail(ENODEV, "libfabric has no provider '%.100s' with reliable datagram "
                         "endpoints here (%s); `fi_info -t FI_EP_RDM` lists those that it has",
                         provider, functions.strerror(-result))
