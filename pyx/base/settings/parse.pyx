"""Turns what a user wrote for a setting into its canonical text and its number."""
from libc.errno cimport EINVAL, errno
from libc.math cimport floor
from libc.stdio cimport snprintf
from libc.stdlib cimport getenv, strtod
from libc.string cimport strchr, strcmp, strcpy, strerror, strlen, strrchr, strspn
from posix.strings cimport strcasecmp
from posix.types cimport uid_t
from posix.unistd cimport R_OK, access, getuid

from pyx.base.errors cimport fail, fail_memory
from pyx.base.log cimport level_name
from pyx.base.settings.table cimport (
    SETTING_ADDRESSES, SETTING_BOOLEAN, SETTING_HOSTS, SETTING_LEVEL, SETTING_PATH, SETTING_SECONDS,
    SETTING_SIZE, SETTING_TEXT, SETTING_TRANSPORTS,
)
from pyx.base.settings.transports cimport (
    BUILT_IN_COUNT, TRANSPORT_NAME, built_in_at, transport_name_of,
)
from pyx.base.sockets cimport address_check, address_is_unix
from pyx.base.text cimport text_join, text_trim
from pyx.includes.linux cimport PATH_MAX, realpath, strsep


cdef extern from "<locale.h>" nogil:
    ctypedef void* locale_t
    enum:
        LC_ALL_MASK
    locale_t newlocale(int categories, const char* name, locale_t base)
    locale_t uselocale(locale_t locale)
    void freelocale(locale_t locale)

cdef extern from "<pwd.h>" nogil:
    struct passwd:
        char* pw_dir
    int getpwuid_r(uid_t user, passwd* entry, char* buffer, size_t capacity, passwd** found)


cdef bint same(const char* one, const char* other) noexcept nogil:
    return strcasecmp(one, other) == 0


cdef int too_long() noexcept nogil:
    return fail(EINVAL, "the value is longer than %d bytes", <int>VALUE_CAPACITY - 1)


cdef int parse_boolean(const Setting* row, const char* given, char* text,
                       double* number) noexcept nogil:
    cdef bint has_auto = same(row.default_value, "auto")
    if has_auto and same(given, "auto"):
        strcpy(text, "auto")
    elif same(given, "true") or same(given, "yes") or same(given, "on") or same(given, "1"):
        number[0] = 1
        strcpy(text, "true")
    elif same(given, "false") or same(given, "no") or same(given, "off") or same(given, "0"):
        strcpy(text, "false")
    else:
        return fail(EINVAL, "write %strue or false", <char*>"auto, " if has_auto else <char*>"")
    return 0


cdef int parse_level(const char* given, char* text, double* number) noexcept nogil:
    cdef int level = 0
    while level_name(level) != NULL:
        if same(given, level_name(level)):
            number[0] = level
            strcpy(text, level_name(level))
            return 0
        level += 1
    return fail(EINVAL, "write off, error, warning, info or debug")


cdef double unit_factor(const Setting* row, const char* unit) noexcept nogil:
    """0 for a unit that the setting does not take."""
    if unit[0] == 0 or row.type != SETTING_SIZE:
        return unit[0] == 0
    return (1 << 10 if same(unit, "KiB") else 1 << 20 if same(unit, "MiB")
            else 1 << 30 if same(unit, "GiB") else 0)


cdef int parse_number(const Setting* row, char* given, char* text, double* number) noexcept nogil:
    cdef char* end
    cdef double value = strtod(given, &end)
    cdef size_t length = end - given
    cdef const char* unit = text_trim(end)
    # strtod also takes nan and hexadecimal, and a count written 1.024 may well mean 1024.
    cdef const char* allowed = "+-0123456789"
    if row.type == SETTING_SECONDS or unit[0] != 0:
        allowed = "+-0123456789.eE"
    cdef double factor = unit_factor(row, unit)
    if length == 0 or strspn(given, allowed) < length or factor == 0:
        if row.type == SETTING_SECONDS:
            return fail(EINVAL, "write a number of seconds, such as 30 or 0.5")
        if row.type == SETTING_SIZE:
            return fail(EINVAL, "write a whole number of bytes, or a number and KiB, MiB or GiB")
        return fail(EINVAL, "write a whole number, in digits only")
    value *= factor
    if not row.minimum <= value <= row.maximum:
        return fail(EINVAL, "it must be from %.15g to %.15g", row.minimum, row.maximum)
    number[0] = value if row.type == SETTING_SECONDS else floor(value)
    snprintf(text, VALUE_CAPACITY, "%.15g", number[0])
    return 0


cdef int path_expand(const char* path, char* text) noexcept nogil:
    cdef const char* home = ""
    cdef passwd entry
    cdef passwd* found = NULL
    cdef char buffer[4096]
    if path[0] == c'~' and path[1] == c'/':
        home = getenv("HOME")
        if home == NULL or home[0] == 0:
            getpwuid_r(getuid(), &entry, buffer, sizeof(buffer), &found)
            home = found.pw_dir if found != NULL else <char*>"~"
        path += 1
    return too_long() if snprintf(text, VALUE_CAPACITY, "%s%s", home, path) >= VALUE_CAPACITY else 0


cdef int parse_path(const char* given, const char* file, char* text) noexcept nogil:
    cdef const char* slash = strrchr(file, c'/') if file != NULL else NULL
    if given[0] == c'~' and given[1] != c'/':
        return fail(EINVAL, "only a leading ~/ is expanded; write the path in full")
    if slash == NULL or given[0] in b"/~":
        return path_expand(given, text)
    # From the file's folder, so that it holds wherever the program runs.
    if snprintf(text, VALUE_CAPACITY, "%.*s/%s", <int>(slash - file), file, given) < VALUE_CAPACITY:
        return 0
    return too_long()


cdef int parse_plugin(const char* given, const char* file, char* item) noexcept nogil:
    cdef char path[VALUE_CAPACITY]
    cdef char folder[PATH_MAX]
    cdef char name[TRANSPORT_NAME]
    if not transport_name_of(given, name):
        return fail(EINVAL, "a plug-in's file is called libskiff_NAME.so, with a NAME of at most "
                    "%d small letters, digits, - and _", TRANSPORT_NAME - 1)
    if parse_path(given, file, path) < 0:
        return -EINVAL
    cdef bint found = access(path, R_OK) == 0
    strrchr(path, c'/')[1] = 0
    if not found or realpath(path, folder) == NULL:
        return fail(EINVAL, "cannot read the plug-in %slibskiff_%s.so: %s", path, name,
                    strerror(errno))
    if strchr(folder, c',') != NULL:
        return fail(EINVAL, "the folder %s has a comma, which a list cannot; move the plug-in",
                    folder)
    snprintf(item, VALUE_CAPACITY, "%s/libskiff_%s.so", folder, name)
    return 0


cdef int parse_name(const char* given, char* item) noexcept nogil:
    """Finds one of Skiff's own transports. Until then, `item` lists them for the error."""
    cdef int index
    item[0] = 0
    for index in range(BUILT_IN_COUNT):
        if same(given, built_in_at(index).name):
            strcpy(item, built_in_at(index).name)
            return 0
        text_join(item, VALUE_CAPACITY, ", ", built_in_at(index).name)
    if same(given, "auto"):
        return fail(EINVAL, "auto cannot be part of a list; write it alone, or choose from %s",
                    item)
    return fail(EINVAL, "unknown transport '%.100s'; write auto or a plug-in's path, or choose "
                "from %s", given, item)


cdef int check_characters(const char* given) noexcept nogil:
    cdef const char* allowed = ("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789.-_:%[]")
    if given[strspn(given, allowed)] == 0:
        return 0
    return fail(EINVAL, "'%.100s' is not a host name or IP address; put commas between hosts",
                given)


cdef int check_host(const char* given) noexcept nogil:
    cdef const char* colon = strchr(given, c':')
    if ((colon != NULL and colon == strrchr(given, c':'))
            or (given[0] == c'[') != (given[strlen(given) - 1] == c']')):
        return fail(EINVAL, "write '%.100s' as a host with no port; the program chooses the ports",
                    given)
    return 0


cdef int parse_item(const Setting* row, const char* given, const char* file,
                    char* item) noexcept nogil:
    if row.type == SETTING_TRANSPORTS:
        return parse_plugin(given, file, item) if strchr(given, c'/') else parse_name(given, item)
    strcpy(item, given)
    if row.type == SETTING_HOSTS:
        return check_characters(given) or check_host(given)
    cdef bint is_path = address_is_unix(given) and same(row.name, "servers")
    return (0 if is_path else check_characters(given)) or address_check(given)


cdef int parse_list(const Setting* row, char* given, const char* file, char* text) noexcept nogil:
    cdef char parsed[VALUE_CAPACITY]
    cdef const char* item
    cdef int count = 0
    text[0] = 0
    while given != NULL and given[0] != 0:
        item = text_trim(strsep(&given, ","))
        if item[0] == 0:
            return fail(EINVAL, "the list has an empty item; remove the extra comma")
        count += 1
        if 0 < row.maximum < count:
            return fail(EINVAL, "the list may have at most %.0f items", row.maximum)
        if parse_item(row, item, file, parsed) < 0:
            return -EINVAL
        if not text_join(text, VALUE_CAPACITY, ",", parsed):
            return too_long()
    return 0


cdef int parse_typed(const Setting* row, char* given, const char* file, char* text,
                     double* number) noexcept nogil:
    if given[0] == 0:
        return fail(EINVAL, "the value is missing; the default is %s", row.default_value)
    if row.type == SETTING_BOOLEAN:
        return parse_boolean(row, given, text, number)
    if row.type == SETTING_LEVEL:
        return parse_level(given, text, number)
    if same(given, row.default_value) and (same(given, "auto") or same(given, "none")
                                           or same(given, "stderr")):
        strcpy(text, row.default_value)
        return 0
    if row.type == SETTING_TEXT:
        strcpy(text, given)
        return 0
    if row.type == SETTING_PATH:
        # A default such as "auto" is a word, and not a file beside this one.
        return parse_path(given, file if strcmp(given, row.default_value) != 0 else NULL, text)
    if row.type in (SETTING_HOSTS, SETTING_ADDRESSES, SETTING_TRANSPORTS):
        return parse_list(row, given, file, text)
    return parse_number(row, given, text, number)


cdef int value_parse(const Setting* row, const char* given, const char* file, char* text,
                     double* number) noexcept nogil:
    cdef char copy[VALUE_CAPACITY]
    if strlen(given) >= VALUE_CAPACITY:
        return too_long()
    # The program's locale may have a decimal comma.
    cdef locale_t c_locale = newlocale(LC_ALL_MASK, "C", NULL)
    if c_locale == NULL:
        return fail_memory()
    cdef locale_t previous = uselocale(c_locale)
    number[0] = 0
    cdef int result = parse_typed(row, text_trim(strcpy(copy, given)), file, text, number)
    uselocale(previous)
    freelocale(c_locale)
    return result
