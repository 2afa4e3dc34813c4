"""Connections to the other daemons of a context, made at first use."""
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc
from libc.string cimport strcmp

from forwarder.engine cimport connect_service
from forwarder.opencl.common.batch cimport wait_connected
from pyx.includes.api cimport (
    SKIFF_ENDED, skiff_close, skiff_describe, skiff_endpoint_info, skiff_settings,
    skiff_settings_free, skiff_settings_load, skiff_settings_number, skiff_settings_set,
    skiff_state,
)
from pyx.includes.door_api cimport SKIFF_FORWARDER, SKIFF_MAX_WORKSPACE
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.threads cimport now


cdef struct Peer:
    Peer* next
    skiff_endpoint* endpoint
    char workspace[SKIFF_MAX_WORKSPACE]  # random, so it identifies the daemon too

cdef pthread_mutex_t lock
cdef Peer* peers


cdef skiff_endpoint* connect_to(const char* address, const char* workspace,
                                skiff_endpoint* client) noexcept nogil:
    cdef skiff_settings* settings
    cdef skiff_endpoint* endpoint = NULL
    cdef skiff_endpoint_info info
    info.size = sizeof(info)
    if skiff_describe(client, &info) < 0 or skiff_settings_load(&settings) < 0:
        return NULL
    if (skiff_settings_set(settings, "workspace", workspace)
            or (info.encrypted and skiff_settings_set(settings, "encrypt", "true"))
            or connect_service(address, settings, SKIFF_FORWARDER, &endpoint)):
        endpoint = NULL
    elif wait_connected(endpoint, now() + skiff_settings_number(settings, "server_timeout")) < 0:
        skiff_close(endpoint)
        endpoint = NULL
    skiff_settings_free(settings)
    return endpoint


cdef skiff_endpoint* find_connected(const char* workspace) noexcept nogil:
    pthread_mutex_lock(&lock)
    cdef Peer* peer = peers
    while peer != NULL and strcmp(peer.workspace, workspace) != 0:
        peer = peer.next
    pthread_mutex_unlock(&lock)
    if peer == NULL or skiff_state(peer.endpoint) & SKIFF_ENDED:
        return NULL
    return peer.endpoint


cdef skiff_endpoint* peer_connect(const char* address, const char* workspace,
                                  skiff_endpoint* client) noexcept nogil:
    global peers
    cdef skiff_endpoint* endpoint = find_connected(workspace)
    if endpoint != NULL:
        return endpoint
    endpoint = connect_to(address, workspace, client)
    cdef Peer* peer = <Peer*>calloc(1, sizeof(Peer)) if endpoint != NULL else NULL
    if peer != NULL:
        peer.endpoint = endpoint
        snprintf(peer.workspace, sizeof(peer.workspace), "%s", workspace)
        pthread_mutex_lock(&lock)
        peer.next, peers = peers, peer
        pthread_mutex_unlock(&lock)
    return endpoint
