from pyx.base.settings.table cimport Setting

cdef enum:
    VALUE_CAPACITY = 16384

# Checks `given`, and stores its canonical spelling in `text`, which holds VALUE_CAPACITY bytes.
# A relative path starts at `file`'s folder, if that is not NULL.
# The error is only the cause: the caller says which setting it was, and where.
cdef extern int value_parse(const Setting* row, const char* given, const char* file, char* text,
                            double* number) noexcept nogil
# Replaces a leading "~/" with the home folder. Without one, the path is copied as it is.
cdef extern int path_expand(const char* path, char* text) noexcept nogil
