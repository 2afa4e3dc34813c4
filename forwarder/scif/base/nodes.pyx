"""SCIF nodes. A node's id is the position of its address in the `nodes` setting."""
from libc.errno cimport EINVAL, ENODEV
from libc.stdio cimport snprintf
from libc.stdlib cimport atoi
from libc.string cimport strchr, strcspn
from posix.strings cimport strcasecmp

from pyx.includes.api cimport skiff_settings_free, skiff_settings_get, skiff_settings_load


cdef int count_nodes(const skiff_settings* settings) noexcept nogil:
    cdef const char* comma = strchr(skiff_settings_get(settings, "nodes"), c',')
    cdef int count = 1
    while comma != NULL:
        count += 1
        comma = strchr(comma + 1, c',')
    return count


cdef int node_host(const skiff_settings* settings, uint16_t node, char* host) noexcept nogil:
    if node >= count_nodes(settings):
        return -ENODEV
    cdef const char* entry = skiff_settings_get(settings, "nodes")
    for _ in range(node):
        entry = strchr(entry, c',') + 1
    if entry[0] == c'[':
        entry += 1
    snprintf(host, HOST_CAPACITY, "%.*s", <int>strcspn(entry, ",]"), entry)
    return 0


cdef uint16_t own_node(const skiff_settings* settings) noexcept nogil:
    return atoi(skiff_settings_get(settings, "node"))


cdef bint has_gateway(const skiff_settings* settings) noexcept nogil:
    return strcasecmp(skiff_settings_get(settings, "scif_gateway"), "none") != 0


cdef int load_settings(skiff_settings** settings) noexcept nogil:
    cdef int result = skiff_settings_load(settings)
    if (result == 0 and not has_gateway(settings[0])
            and own_node(settings[0]) >= count_nodes(settings[0])):
        skiff_settings_free(settings[0])
        return -EINVAL
    return result


cdef int node_address(const skiff_settings* settings, uint16_t node, uint16_t port,
                      char* address) noexcept nogil:
    cdef char host[HOST_CAPACITY]
    if node_host(settings, node, host) < 0:
        return -ENODEV
    snprintf(address, ADDRESS_CAPACITY, "[%s]:%d" if strchr(host, c':') else "%s:%d", host, port)
    return 0


cdef int list_nodes(skiff_settings* settings, uint16_t* nodes, int length,
                    uint16_t* own) noexcept nogil:
    cdef int node, count = count_nodes(settings)
    own[0] = own_node(settings)
    for node in range(min(length, count)):
        nodes[node] = node
    return count
