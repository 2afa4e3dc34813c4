from libc.stdint cimport uint16_t

from pyx.includes.api cimport skiff_settings


cdef enum:
    HOST_CAPACITY = 256
    ADDRESS_CAPACITY = 272

cdef extern int load_settings(skiff_settings** settings) noexcept nogil
cdef extern uint16_t own_node(const skiff_settings* settings) noexcept nogil
cdef extern bint has_gateway(const skiff_settings* settings) noexcept nogil
# As scif_get_nodeIDs.
cdef extern int list_nodes(skiff_settings* settings, uint16_t* nodes, int length,
                           uint16_t* own) noexcept nogil
# These two store the host, and "host:port". ENODEV.
cdef extern int node_host(const skiff_settings* settings, uint16_t node, char* host) noexcept nogil
cdef extern int node_address(const skiff_settings* settings, uint16_t node, uint16_t port,
                             char* address) noexcept nogil
