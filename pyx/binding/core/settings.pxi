# Keyword arguments as the engine's settings, and what the engine reports about itself.
from pyx.includes.cgroup_api cimport skiff_core_count

cdef str setting_text(str name, object value):
    if isinstance(value, (bool, np.bool_)):
        return "true" if value else "false"
    if isinstance(value, (str, int, float, np.integer, np.floating)):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, (list, tuple)):
        return ",".join([setting_text(name, item) for item in value])
    raise TypeError(
        f"setting {name} takes text, a number, a bool, a path or a list, not {value!r}"
    )


@cython.final
@cython.internal
cdef class Settings:
    cdef skiff_settings* handle
    cdef skiff_options options

    def __cinit__(self, dict overrides not None):
        check(skiff_settings_load(&self.handle))
        for name, value in overrides.items():
            key = to_engine(name, "a setting's name")
            text = to_engine(setting_text(name, value), f"setting {name}")
            check(skiff_settings_set(self.handle, key, text))
        self.options.size = sizeof(skiff_options)
        self.options.settings = self.handle

    def __dealloc__(self):
        if self.handle != NULL:
            skiff_settings_free(self.handle)


cdef bint found(int code) except -1:
    """Whether a look-up found something. Any other failure raises."""
    return code != -ENOENT and check(code) >= 0


def setting_rows(dict overrides):
    cdef Settings settings = Settings(overrides)
    cdef skiff_setting_info info
    info.size = sizeof(info)
    rows = []
    while found(skiff_setting_at(settings.handle, len(rows), &info)):
        rows.append((
            from_engine(info.name), from_engine(info.type), from_engine(info.default_value),
            from_engine(info.help), from_engine(info.value), from_engine(info.source),
        ))
    return rows


def transport_rows(dict overrides):
    cdef Settings settings = Settings(overrides)
    cdef skiff_transport_info info
    info.size = sizeof(info)
    rows = []
    while found(skiff_transport_at(settings.handle, len(rows), &info)):
        rows.append((from_engine(info.name), info.usable != 0, from_engine(info.detail)))
    return rows


def device_rows():
    cdef skiff_device_info info
    cdef size_t index = 0
    cdef int code
    info.size = sizeof(info)
    rows = []
    while True:
        with nogil:
            code = skiff_device_at(index, &info)
        if not found(code):
            return rows
        name, detail = from_engine(info.name), from_engine(info.detail)
        rows.append((name, info.usable != 0, info.memory, detail))
        index += 1


def version():
    return from_engine(skiff_version())


cdef dict counts_of(dict fields):
    """Takes one of the engine's structs of counts, which Cython turns into a dict."""
    del fields["size"]
    return fields


def live_resources():
    """Returns how many of each thing Skiff holds in this process, by name, for finding leaks."""
    cdef skiff_resources resources
    resources.size = sizeof(resources)
    drop_released()
    check(skiff_live_resources(&resources))
    return counts_of(resources)


def core_count():
    """The cores that this process may keep busy, by its affinity and its cgroup's CPU quota."""
    return skiff_core_count()
