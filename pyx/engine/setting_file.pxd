ctypedef int (*SettingVisitor)(void* context, const char* name, const char* value,
                               const char* source) noexcept nogil

# Calls `visit` for each `name = value` line, with "PATH:LINE" as the source, until one fails.
cdef extern int setting_file_read(const char* path, SettingVisitor visit,
                                  void* context) noexcept nogil
