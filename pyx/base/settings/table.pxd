cdef enum:
    SETTING_COUNT = 37

cdef enum SettingType:
    SETTING_BOOLEAN
    SETTING_INTEGER
    SETTING_SECONDS
    SETTING_SIZE
    SETTING_TEXT
    SETTING_PATH
    SETTING_HOSTS
    SETTING_ADDRESSES
    SETTING_TRANSPORTS
    SETTING_LEVEL

cdef struct Setting:
    const char* name
    SettingType type
    const char* default_value
    double minimum, maximum  # for a list, `maximum` limits its length, unless it is 0
    const char* help

cdef extern const Setting* setting_row(size_t index) noexcept nogil
# The row of that name, in any case, or -1.
cdef extern int setting_find(const char* name) noexcept nogil
cdef extern const char* setting_type_name(SettingType type) noexcept nogil
