"""Loads the SCIF library that reaches the card."""
from posix.dlfcn cimport RTLD_LOCAL, RTLD_NOW, dlerror, dlopen, dlsym

cdef Vendor calls


cdef const Vendor* vendor() noexcept nogil:
    return &calls


cdef bint find(void* library, const char* name, void* call) noexcept nogil:
    (<void**>call)[0] = dlsym(library, name)
    return (<void**>call)[0] != NULL


cdef public const char* skiff_gateway_load(const char* path) noexcept nogil:
    """Returns NULL, or the reason for the failure."""
    cdef void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL)
    if (library != NULL
            and find(library, "scif_open", &calls.open)
            and find(library, "scif_close", &calls.close)
            and find(library, "scif_bind", &calls.bind)
            and find(library, "scif_listen", &calls.listen)
            and find(library, "scif_connect", &calls.connect)
            and find(library, "scif_accept", &calls.accept)
            and find(library, "scif_send", &calls.send)
            and find(library, "scif_recv", &calls.recv)
            and find(library, "scif_register", &calls.add_window)
            and find(library, "scif_unregister", &calls.unregister)
            and find(library, "scif_readfrom", &calls.readfrom)
            and find(library, "scif_writeto", &calls.writeto)
            and find(library, "scif_vreadfrom", &calls.vreadfrom)
            and find(library, "scif_vwriteto", &calls.vwriteto)
            and find(library, "scif_fence_mark", &calls.fence_mark)
            and find(library, "scif_fence_wait", &calls.fence_wait)
            and find(library, "scif_fence_signal", &calls.fence_signal)
            and find(library, "scif_get_nodeIDs", &calls.get_nodeIDs)
            and find(library, "scif_poll", &calls.poll)):
        return NULL
    return dlerror()
