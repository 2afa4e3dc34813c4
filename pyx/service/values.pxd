from libc.stdint cimport uint64_t

from pyx.includes.service_api cimport skiff_value
from pyx.service.model cimport Reply

# Makes the call's message, less its header, and registers the large values as windows. `taken`
# counts the arguments whose `release` has been called, or has passed to a window.
cdef extern int pack_call(Reply* reply, const skiff_value* arguments,
                          unsigned count, uint64_t max_inline, char** message, uint64_t* length,
                          unsigned* taken) noexcept nogil
# Finds the values in the reply's message, and starts to read the large ones.
cdef extern int unpack_results(Reply* reply, uint64_t length) noexcept nogil
