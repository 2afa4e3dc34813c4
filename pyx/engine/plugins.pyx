"""Finds and loads transports, which lie beside this library."""
from libc.errno cimport ENODEV, ENOENT
from libc.stdio cimport snprintf
from libc.string cimport memset, strcmp, strrchr
from posix.dlfcn cimport RTLD_LOCAL, RTLD_NOW, dlerror, dlopen, dlsym

from pyx.api cimport skiff_settings_free, skiff_settings_get, skiff_transport_info
from pyx.atomic cimport atomic_get_pointer, atomic_set_pointer
from pyx.engine.errors cimport fail, last_error, struct_export
from pyx.engine.fork cimport descriptor_drop, descriptor_keep
from pyx.engine.settings cimport setting_number, settings_resolve
from transports.contract cimport SKIFF_LINK_PRIVATE, SKIFF_TRANSPORT_VERSION, skiff_host


cdef extern from "<stdlib.h>" nogil:
    enum:
        PATH_MAX
    char* realpath(const char* path, char* resolved)

cdef extern from "<dlfcn.h>" nogil:
    ctypedef struct Dl_info:
        const char* dli_fname
    int dladdr(const void* address, Dl_info* info)

cdef extern from *:
    ctypedef void at_load "__attribute__((constructor)) void"

ctypedef const skiff_transport* (*Opener)(const skiff_host* host) noexcept nogil

cdef enum:
    KNOWN_TRANSPORTS = 2

cdef char folder[PATH_MAX]
cdef skiff_host host
cdef const skiff_transport* loaded[KNOWN_TRANSPORTS]


cdef at_load locate_plugins() noexcept nogil:
    # At load, since a relative library path is right only until the program changes directory.
    cdef Dl_info library
    host.fail, host.setting = fail, skiff_settings_get
    host.keep, host.drop = descriptor_keep, descriptor_drop
    if dladdr(folder, &library) and realpath(library.dli_fname, folder) != NULL:
        strrchr(folder, ord("/"))[0] = 0


cdef const char* transport_name_at(size_t index) noexcept nogil:
    if index == 0:
        return "shm"
    if index == 1:
        return "tcp"
    return NULL


cdef const skiff_transport* open_plugin(const char* name) noexcept nogil:
    cdef char path[PATH_MAX + 64]
    snprintf(path, sizeof(path), "%s/libskiff_%s.so", folder, name)
    cdef void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL)
    cdef Opener opener = <Opener>dlsym(library, "skiff_transport_open") if library != NULL else NULL
    if opener == NULL:
        fail(ENODEV, "its plug-in did not load (%s); reinstall Skiff", dlerror())
        return NULL
    cdef const skiff_transport* transport = opener(&host)
    if transport.version != SKIFF_TRANSPORT_VERSION:
        fail(ENODEV, "%s was built for another version of Skiff; rebuild it", path)
        return NULL
    return transport


cdef int transport_load(const char* name, const skiff_transport** out) noexcept nogil:
    cdef int index
    for index in range(KNOWN_TRANSPORTS):
        if strcmp(transport_name_at(index), name) == 0:
            out[0] = <const skiff_transport*>atomic_get_pointer(&loaded[index])
            if out[0] == NULL:
                out[0] = open_plugin(name)
                atomic_set_pointer(&loaded[index], <void*>out[0])
            return 0 if out[0] != NULL else -ENODEV
    return fail(ENODEV, "this build of Skiff does not have it")


cdef int transport_probe(const char* name, const skiff_settings* settings,
                         const skiff_transport** out, char* detail, size_t capacity) noexcept nogil:
    cdef int result = transport_load(name, out)
    if result < 0:
        return result
    if setting_number(settings, "encrypt") and not out[0].traits & SKIFF_LINK_PRIVATE:
        return fail(ENODEV, "it cannot encrypt, and the encrypt setting is on")
    return out[0].probe(settings, detail, capacity)


cdef public int skiff_transport_at(const skiff_settings* given, size_t index,
                                   skiff_transport_info* out) noexcept nogil:
    cdef skiff_settings* settings
    cdef const skiff_transport* transport
    cdef skiff_transport_info info
    memset(&info, 0, sizeof(info))
    info.name = transport_name_at(index)
    if info.name == NULL:
        return fail(ENOENT, "there are %d transports", KNOWN_TRANSPORTS)
    cdef int result = settings_resolve(given, &settings)
    if result < 0:
        return result
    info.usable = transport_probe(info.name, settings, &transport, info.detail,
                                  sizeof(info.detail)) == 0
    if not info.usable:
        snprintf(info.detail, sizeof(info.detail), "%s", last_error())
    skiff_settings_free(settings)
    return struct_export(out, &info, sizeof(info))
