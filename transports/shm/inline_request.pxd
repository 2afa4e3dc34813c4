from transports.contract cimport ErrandRunner, skiff_errand

cdef extern int express_ask(void* link, const skiff_errand* errand) noexcept nogil
cdef extern int express_serve(void* link, ErrandRunner run, void* context) noexcept nogil
