from libc.stdint cimport uint16_t

from pyx.includes.api cimport skiff_endpoint, skiff_settings


# Sets the workspace to that of this process's worker at the gateway, which it starts if need be.
cdef extern int gateway_join(skiff_settings* settings) noexcept nogil
cdef extern int gateway_connect(const skiff_settings* settings,
                                skiff_endpoint** link) noexcept nogil
# As scif_get_nodeIDs.
cdef extern int gateway_nodes(skiff_settings* settings, uint16_t* nodes, int length,
                              uint16_t* own) noexcept nogil
cdef extern void gateway_connect_after_fork() noexcept nogil
