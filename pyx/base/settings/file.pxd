ctypedef int (*SettingVisitor)(void* context, const char* name, const char* value,
                               const char* source) noexcept nogil

# Calls `visit` for each `name = value` line, with "PATH:LINE" as the source, until one fails.
# `remedy` ends the error if the file cannot be read.
cdef extern int setting_file_read(const char* path, const char* remedy, SettingVisitor visit,
                                  void* context) noexcept nogil
