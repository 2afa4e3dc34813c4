# What Cython's own libc package lacks of standard C.
cdef extern from "<stdarg.h>" nogil:
    ctypedef struct va_list:
        pass
    void va_start(va_list arguments, const char* last)
    void va_end(va_list arguments)

cdef extern from "<stdio.h>" nogil:
    int vsnprintf(char* text, size_t capacity, const char* format, va_list arguments)

cdef extern from "<string.h>" nogil:
    void explicit_bzero(void* memory, size_t length)

cdef extern from "<unistd.h>" nogil:
    char** environ
