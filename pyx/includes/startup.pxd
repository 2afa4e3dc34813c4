# A function with the return type at_load runs when the library loads.
cdef extern from *:
    ctypedef void at_load "__attribute__((constructor)) void"
    # The same when the process exits, after the handlers of all that link to the library.
    ctypedef void at_unload "__attribute__((destructor)) void"
