"""A set of settings, filled from the defaults, the files, the environment and arguments in turn."""
from libc.errno cimport EINVAL, ENOENT, ENOMEM
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, getenv
from libc.string cimport strchr, strcmp, strdup, strncmp, strstr
from posix.unistd cimport F_OK, access

from pyx.base.errors cimport fail, fail_memory, last_error, struct_export
from pyx.base.settings.file cimport setting_file_read
from pyx.base.settings.parse cimport VALUE_CAPACITY, path_expand, value_parse
from pyx.base.settings.table cimport (
    SETTING_COUNT, Setting, setting_find, setting_row, setting_type_name,
)
from pyx.base.system cimport quota_allows_spinning
from pyx.base.text cimport text_join
from pyx.includes.api cimport skiff_setting_info
from pyx.includes.stdc cimport environ


cdef extern from "<fnmatch.h>" nogil:
    int fnmatch(const char* pattern, const char* text, int flags)

cdef enum Origin:
    FROM_DEFAULT
    FROM_MACHINE_FILE
    FROM_FILE
    FROM_ENVIRONMENT
    FROM_ARGUMENT

# A skiff_settings is an array of these, one for each row of the table.
cdef struct Value:
    char* text
    char* source
    double number
    Origin origin


cdef int store(Value* value, Value fresh) noexcept nogil:
    fresh.text, fresh.source = strdup(fresh.text), strdup(fresh.source)
    if fresh.text == NULL or fresh.source == NULL:
        release(&fresh)
        return fail_memory()
    release(value)
    value[0] = fresh
    return 0


cdef void release(Value* value) noexcept nogil:
    free(value.text)
    free(value.source)


cdef int unknown_setting(const char* name, const char* source) noexcept nogil:
    cdef char names[1024]
    cdef int index
    names[0] = 0
    for index in range(SETTING_COUNT):
        text_join(names, sizeof(names), ", ", setting_row(index).name)
    return fail(EINVAL, "%s: unknown setting '%.100s'; the settings are %s", source, name, names)


cdef int assign(Value* values, const char* name, const char* given, const char* source,
                Origin origin) noexcept nogil:
    cdef int index = setting_find(name)
    if index < 0:
        return unknown_setting(name, source)
    cdef const Setting* row = setting_row(index)
    if values[index].origin == origin and origin not in (FROM_DEFAULT, FROM_ARGUMENT):
        return fail(EINVAL, "%s: %s is already set by %s; remove one of the two", source, row.name,
                    values[index].source)
    cdef char text[VALUE_CAPACITY]
    cdef double number
    cdef const char* file = source if origin in (FROM_MACHINE_FILE, FROM_FILE) else NULL
    cdef int result = value_parse(row, given, file, text, &number)
    if result < 0:
        return fail(-result, "%s: bad value '%.200s' for %s: %s", source, given, row.name,
                    last_error())
    return store(&values[index], Value(&text[0], <char*>source, number, origin))


cdef int assign_from_machine_file(void* values, const char* name, const char* given,
                                  const char* source) noexcept nogil:
    return assign(<Value*>values, name, given, source, FROM_MACHINE_FILE)


cdef int assign_from_file(void* values, const char* name, const char* given,
                          const char* source) noexcept nogil:
    return assign(<Value*>values, name, given, source, FROM_FILE)


cdef int load_defaults(Value* values) noexcept nogil:
    cdef const Setting* row
    cdef int index, result = 0
    for index in range(SETTING_COUNT):
        row = setting_row(index)
        result = result or assign(values, row.name, row.default_value, "default", FROM_DEFAULT)
    if result < 0 or quota_allows_spinning():
        return result
    return assign(values, "spin_time", "0", "CPU quota", FROM_DEFAULT)


cdef int load_machine_file(Value* values) noexcept nogil:
    cdef const char* path = "/etc/skiff/skiff.conf"
    if access(path, F_OK) < 0:
        return 0
    return setting_file_read(path, "make it a file that every user can read",
                             assign_from_machine_file, values)


cdef int load_file(Value* values) noexcept nogil:
    cdef char path[VALUE_CAPACITY]
    cdef const char* chosen = getenv("SKIFF_CONFIG")
    if chosen != NULL and chosen[0] != 0:
        if path_expand(chosen, path) < 0:
            return fail(EINVAL, "SKIFF_CONFIG: %s", last_error())
    elif path_expand("~/.config/skiff/skiff.conf", path) < 0 or access(path, F_OK) < 0:
        return 0
    return setting_file_read(path, "set SKIFF_CONFIG to a readable file", assign_from_file, values)


cdef bint matches(const char* variable, const char* pattern) noexcept nogil:
    return fnmatch(pattern, variable, 0) == 0


cdef bint is_from_kubernetes(const char* variable, const char* value) noexcept nogil:
    """The kubelet makes these for each service, and so for one called skiff or skiff-head."""
    if matches(variable, "*_SERVICE_HOST") or matches(variable, "*_SERVICE_PORT"):
        return True
    if matches(variable, "*_SERVICE_PORT_?*") or matches(variable, "*_PORT_[0-9]*_[STU]*P*"):
        return True
    # Without the URL, SKIFF_TRANS_PORT would pass for a service's.
    return matches(variable, "SKIFF_PORT") or (matches(variable, "*_PORT")
                                               and strstr(value, "://") != NULL)


cdef int load_variable(Value* values, const char* entry) noexcept nogil:
    cdef const char* equals = strchr(entry, c'=')
    if strncmp(entry, "SKIFF_", 6) != 0 or equals == NULL:
        return 0
    cdef char variable[128]
    snprintf(variable, sizeof(variable), "%.*s", <int>(equals - entry), entry)
    if equals[1] == 0 or strcmp(variable, "SKIFF_CONFIG") == 0:  # empty counts as unset
        return 0
    if setting_find(&variable[6]) < 0 and is_from_kubernetes(variable, equals + 1):
        return 0
    return assign(values, &variable[6], equals + 1, variable, FROM_ENVIRONMENT)


cdef int load(Value* values) noexcept nogil:
    cdef char** entry = environ
    cdef int result = load_defaults(values) or load_machine_file(values) or load_file(values)
    while result == 0 and entry != NULL and entry[0] != NULL:
        result = load_variable(values, entry[0])
        entry += 1
    return result


cdef int copy(Value* values, const Value* given) noexcept nogil:
    cdef int index
    for index in range(SETTING_COUNT):
        if store(&values[index], given[index]) < 0:
            return -ENOMEM
    return 0


cdef int settings_resolve(const skiff_settings* given, skiff_settings** out) noexcept nogil:
    out[0] = NULL
    cdef Value* values = <Value*>calloc(SETTING_COUNT, sizeof(Value))
    if values == NULL:
        return fail_memory()
    cdef int result = load(values) if given == NULL else copy(values, <const Value*>given)
    if result < 0:
        skiff_settings_free(<skiff_settings*>values)
    else:
        out[0] = <skiff_settings*>values
    return result


cdef const Value* find_value(const skiff_settings* settings, const char* name) noexcept nogil:
    cdef int index = setting_find(name) if settings != NULL and name != NULL else -1
    return <const Value*>settings + index if index >= 0 else NULL


cdef double setting_number(const skiff_settings* settings, const char* name) noexcept nogil:
    cdef const Value* value = find_value(settings, name)
    return value.number if value != NULL else 0


cdef public int skiff_settings_load(skiff_settings** settings) noexcept nogil:
    if settings == NULL:
        return fail(EINVAL, "skiff_settings_load needs somewhere to store the settings")
    return settings_resolve(NULL, settings)


cdef public int skiff_settings_set(skiff_settings* settings, const char* name,
                                   const char* value) noexcept nogil:
    if settings == NULL or name == NULL or value == NULL:
        return fail(EINVAL, "skiff_settings_set needs loaded settings, a name and a value")
    return assign(<Value*>settings, name, value, "argument", FROM_ARGUMENT)


cdef public const char* skiff_settings_get(const skiff_settings* settings,
                                           const char* name) noexcept nogil:
    cdef const Value* value = find_value(settings, name)
    return value.text if value != NULL else NULL


cdef public double skiff_settings_number(const skiff_settings* settings,
                                         const char* name) noexcept nogil:
    return setting_number(settings, name)


cdef public void skiff_settings_free(skiff_settings* settings) noexcept nogil:
    cdef int index
    if settings == NULL:
        return
    for index in range(SETTING_COUNT):
        release(<Value*>settings + index)
    free(settings)


cdef public int skiff_setting_at(const skiff_settings* settings, size_t index,
                                 skiff_setting_info* info) noexcept nogil:
    if settings == NULL:
        return fail(EINVAL, "skiff_setting_at needs settings from skiff_settings_load")
    if index >= SETTING_COUNT:
        return fail(ENOENT, "there are only %d settings", <int>SETTING_COUNT)
    cdef const Setting* row = setting_row(index)
    cdef const Value* value = <const Value*>settings + index
    cdef skiff_setting_info ours = skiff_setting_info(
        size=sizeof(skiff_setting_info), name=row.name, type=setting_type_name(row.type),
        default_value=row.default_value, help=row.help, value=value.text, source=value.source)
    return struct_export(info, &ours, sizeof(ours))
