from transports.contract cimport ErrandRunner, skiff_errand

cdef extern int inline_request_send(void* link, const skiff_errand* request) noexcept nogil
cdef extern int inline_request_serve(void* link, ErrandRunner run, void* context) noexcept nogil
