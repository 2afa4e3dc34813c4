# `defaults` is a NULL-terminated list of NAME=value, each set during the load unless it is set
# already. With `new_namespace`, dlmopen loads new copies of the library and its dependencies.
cdef extern void* dlopen_with_env(const char* path, const char** defaults,
                                  bint new_namespace) noexcept nogil
