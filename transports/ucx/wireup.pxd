from pyx.includes.linux cimport pollfd
from pyx.includes.transport_api cimport skiff_link_setup

cdef extern int wireup_offer(const skiff_link_setup* setup, void* offer, void** out) noexcept nogil
cdef extern int wireup_connect(const skiff_link_setup* setup, const void* offer, size_t length,
                               void* answer, void** out) noexcept nogil
cdef extern int wireup_join(void* link, const void* answer, size_t length) noexcept nogil
cdef extern int wireup_establish(void* link, pollfd* wait) noexcept nogil
