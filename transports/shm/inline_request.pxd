from pyx.includes.transport_api cimport InlineRequestHandler, skiff_errand

cdef extern int inline_request_send(void* link, const skiff_errand* request) noexcept nogil
cdef extern int inline_request_serve(void* link, InlineRequestHandler run,
                                     void* context) noexcept nogil
