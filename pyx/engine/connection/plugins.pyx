"""Loads and lists transports: Skiff's own, beside this library, and files that a setting names."""
from libc.errno cimport ENODEV, ENOENT, ENOMEM, errno
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc
from libc.string cimport memcpy, memset, strchr, strcmp, strcpy, strlen, strrchr
from posix.dlfcn cimport RTLD_LOCAL, RTLD_NOW, dlerror, dlopen, dlsym
from posix.signal cimport sigset_t
from posix.unistd cimport F_OK, access

from pyx.base.errors cimport fail, fail_memory, last_error, struct_export
from pyx.base.fork cimport descriptor_close, descriptor_track, fork_guard
from pyx.base.settings.store cimport setting_number, settings_resolve
from pyx.base.settings.transports cimport (
    BUILT_IN_COUNT, TRANSPORT_NAME, BuiltIn, built_in_at, transport_name_of,
)
from pyx.base.text cimport text_join, text_next
from pyx.engine.connection.choice cimport can_encrypt, fail_cannot_encrypt, fail_unencrypted
from pyx.engine.core.locks cimport check_control_locked, control_lock, control_unlock
from pyx.includes.api cimport (
    skiff_settings, skiff_settings_free, skiff_settings_get, skiff_transport_info,
)
from pyx.includes.linux cimport PATH_MAX, Dl_info, dladdr, realpath
from pyx.includes.rdma_devices cimport has_rdma_device
from pyx.includes.startup cimport at_load
from pyx.includes.threads cimport signals_block, signals_restore
from pyx.includes.transport_api cimport SKIFF_LINK_SEALABLE, SKIFF_TRANSPORT_VERSION, skiff_host

ctypedef const skiff_transport* (*Opener)(const skiff_host* host, const char* name) noexcept nogil

# A transport that has been asked for, followed by the text of its entry. It is never freed.
cdef struct Plugin:
    Plugin* next
    char name[TRANSPORT_NAME]
    skiff_transport table  # our copy, of our size; version 0 until it has loaded

cdef char folder[PATH_MAX]
cdef skiff_host host
cdef Plugin* plugins


cdef at_load locate_plugins() noexcept nogil:
    # At load, since a relative library path is right only until the program changes directory.
    cdef Dl_info library
    cdef int saved = errno  # which main expects to be 0
    host.size, host.fail, host.setting = sizeof(host), fail, skiff_settings_get
    host.keep, host.drop = descriptor_track, descriptor_close
    if dladdr(folder, &library) and realpath(library.dli_fname, folder) != NULL:
        strrchr(folder, ord("/"))[0] = 0
    (&errno)[0] = saved


cdef const char* missing_from(const skiff_transport* table) noexcept nogil:
    """Names the functions that the table must have and lacks, or returns NULL."""
    cdef bint dials = table.wrap_socket == NULL
    if table.probe == NULL or (dials and (table.offer == NULL or table.connect == NULL)):
        return "probe, offer or connect"
    if (dials and table.establish == NULL) or table.arm == NULL or table.close == NULL:
        return "establish, arm or close"
    if table.send == NULL or (table.recv == NULL if table.view == NULL else table.consume == NULL):
        return "send, or a way to receive"
    if (table.expose == NULL) != (table.attach == NULL) or (table.attach != NULL
                                                            and table.detach == NULL):
        return "one of expose, attach and detach"
    if (table.put == NULL) != (table.get == NULL):
        return "put or get"
    if (table.traits & SKIFF_LINK_SEALABLE or not dials) and table.recv == NULL:
        return "the recv that encryption needs"
    if table.start != NULL and (table.submit == NULL or table.landed == NULL
                                or table.abort == NULL):
        return "submit, landed or abort"
    if (table.register_buffer == NULL) != (table.deregister_buffer == NULL):
        return "register_buffer or deregister_buffer"
    if table.frames_name == NULL or (table.native_name == NULL
                                     and (table.put != NULL or table.start != NULL)):
        return "frames_name or native_name"
    return NULL


cdef int open_file(Plugin* plugin, const char* path) noexcept nogil:
    cdef skiff_transport table
    cdef void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL)
    cdef Opener opener = <Opener>dlsym(library, "skiff_transport_open") if library != NULL else NULL
    if opener == NULL:
        return fail(ENODEV, "its plug-in did not load (%s)", dlerror())
    cdef const skiff_transport* theirs = opener(&host, plugin.name)
    if theirs == NULL:
        return fail(ENODEV, "%s has no transport called %s", path, plugin.name)
    if theirs.version != SKIFF_TRANSPORT_VERSION:
        return fail(ENODEV, "%s was built for version %u of the transport contract, and this Skiff "
                    "has version %d; rebuild it", path, theirs.version, SKIFF_TRANSPORT_VERSION)
    memset(&table, 0, sizeof(table))
    memcpy(&table, theirs, min(<size_t>theirs.size, sizeof(table)))
    if missing_from(&table) != NULL:
        return fail(ENODEV, "the table of %s lacks %s (is its size set?)", path,
                    missing_from(&table))
    plugin.table = table
    return 0


cdef int open_built_in(Plugin* plugin) noexcept nogil:
    cdef char path[PATH_MAX + 64]
    cdef const BuiltIn* known = built_in_at(0)
    while strcmp(known.name, plugin.name) != 0:
        known += 1
        if known == built_in_at(0) + BUILT_IN_COUNT:
            return fail(ENODEV, "it is not one of Skiff's own; name its file in the transport "
                        "setting")
    snprintf(path, sizeof(path), "%s/libskiff_%s.so", folder, known.file)
    if access(path, F_OK) < 0:
        return fail(ENODEV, "Skiff was built without it; install %s, then reinstall Skiff",
                    known.packages)
    if open_file(plugin, path) < 0:
        return fail(ENODEV, "%s; install %s", last_error(), known.packages)
    return 0


cdef Plugin* plugin_for(const char* entry) noexcept nogil:
    global plugins
    cdef Plugin* plugin = plugins
    while plugin != NULL and strcmp(<char*>(plugin + 1), entry) != 0:
        plugin = plugin.next
    if plugin == NULL:
        plugin = <Plugin*>calloc(1, sizeof(Plugin) + strlen(entry) + 1)
        if plugin == NULL:
            fail_memory()
            return NULL
        strcpy(<char*>(plugin + 1), entry)
        transport_name_of(entry, plugin.name)
        plugin.next, plugins = plugins, plugin
    return plugin


cdef int transport_load(const char* entry, const skiff_transport** out) noexcept nogil:
    check_control_locked()
    cdef Plugin* plugin = plugin_for(entry)
    if plugin == NULL:
        return -ENOMEM
    if plugin.table.version == 0 and (open_file(plugin, entry) if strchr(entry, ord("/")) != NULL
                                      else open_built_in(plugin)) < 0:
        return -ENODEV
    out[0] = &plugin.table
    return 0


cdef bint listed_at(const skiff_settings* settings, size_t index, char* entry) noexcept nogil:
    """Skiff's own transports, and then the files in the transport setting."""
    cdef const char* entries = skiff_settings_get(settings, "transport")
    if index < BUILT_IN_COUNT:
        strcpy(entry, built_in_at(index).name)
        return True
    while text_next(&entries, entry, PATH_MAX):
        index -= strchr(entry, ord("/")) != NULL
        if index < BUILT_IN_COUNT:
            return True
    return False


cdef bint is_skipped_between_hosts(const char* name, const skiff_settings* settings) noexcept nogil:
    return (strcmp(skiff_settings_get(settings, "encrypt"), "auto") == 0
            and strcmp(skiff_settings_get(settings, "transport"), "auto") == 0
            and (strcmp(name, "rdma") == 0 or strcmp(name, "ucx") == 0) and has_rdma_device())


cdef int describe_transport(const char* entry, const skiff_settings* settings,
                            skiff_transport_info* info) noexcept nogil:
    """Loads and probes the transport, for skiff_transport_at."""
    cdef const skiff_transport* transport = NULL
    cdef Plugin* plugin = plugin_for(entry)
    if plugin == NULL:
        return -ENOMEM
    cdef int result = transport_load(entry, &transport)
    if result == 0 and setting_number(settings, "encrypt") and not can_encrypt(transport):
        result = fail_cannot_encrypt()
    result = result or transport.probe(settings, info.detail, sizeof(info.detail), plugin.name)
    info.name, info.usable = plugin.name, result == 0
    if not info.usable:
        snprintf(info.detail, sizeof(info.detail), "%s", last_error())
    elif is_skipped_between_hosts(plugin.name, settings):
        fail_unencrypted(plugin.name)
        info.detail[sizeof(info.detail) - 3 - strlen(last_error())] = 0  # the advice must fit
        text_join(info.detail, sizeof(info.detail), "; ", last_error())
    return 0


cdef public int skiff_transport_at(const skiff_settings* given, size_t index,
                                   skiff_transport_info* out) noexcept nogil:
    cdef skiff_settings* settings
    cdef skiff_transport_info info
    cdef char entry[PATH_MAX]
    cdef sigset_t previous
    cdef int result = settings_resolve(given, &settings)
    if result < 0:
        return result
    memset(&info, 0, sizeof(info))
    if listed_at(settings, index, entry):
        # Threads that a library starts inherit this mask, as they do from our own threads.
        signals_block(&previous)
        fork_guard()
        control_lock()
        result = describe_transport(entry, settings, &info)
        control_unlock()
        signals_restore(&previous)
    else:
        result = fail(ENOENT, "there is no transport at index %zu", index)
    skiff_settings_free(settings)
    return result or struct_export(out, &info, sizeof(info))
