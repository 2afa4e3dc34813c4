"""Links to the other daemons of a context, which open at first use."""
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc
from libc.string cimport strcmp

from forwarder.engine cimport dial_service
from forwarder.opencl.common.mail cimport mail_await_link
from pyx.includes.api cimport (
    SKIFF_ENDED, skiff_close, skiff_describe, skiff_endpoint_info, skiff_settings,
    skiff_settings_free, skiff_settings_load, skiff_settings_number, skiff_settings_set,
    skiff_state,
)
from pyx.includes.door_api cimport SKIFF_FORWARDER, SKIFF_MAX_WORKSPACE
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.threads cimport now


cdef struct Neighbour:
    Neighbour* next
    skiff_endpoint* link
    char workspace[SKIFF_MAX_WORKSPACE]  # it is random, so it names the daemon too

cdef pthread_mutex_t lock
cdef Neighbour* neighbours


cdef skiff_endpoint* dial(const char* address, const char* workspace,
                          skiff_endpoint* client) noexcept nogil:
    cdef skiff_settings* settings
    cdef skiff_endpoint* link = NULL
    cdef skiff_endpoint_info info
    info.size = sizeof(info)
    if skiff_describe(client, &info) < 0 or skiff_settings_load(&settings) < 0:
        return NULL
    if (skiff_settings_set(settings, "workspace", workspace)
            or (info.encrypted and skiff_settings_set(settings, "encrypt", "true"))
            or dial_service(address, settings, SKIFF_FORWARDER, &link)):
        link = NULL
    elif mail_await_link(link, now() + skiff_settings_number(settings, "server_timeout")) < 0:
        skiff_close(link)
        link = NULL
    skiff_settings_free(settings)
    return link


cdef skiff_endpoint* known(const char* workspace) noexcept nogil:
    pthread_mutex_lock(&lock)
    cdef Neighbour* neighbour = neighbours
    while neighbour != NULL and strcmp(neighbour.workspace, workspace) != 0:
        neighbour = neighbour.next
    pthread_mutex_unlock(&lock)
    if neighbour == NULL or skiff_state(neighbour.link) & SKIFF_ENDED:
        return NULL
    return neighbour.link


cdef skiff_endpoint* neighbour_at(const char* address, const char* workspace,
                                  skiff_endpoint* client) noexcept nogil:
    global neighbours
    cdef skiff_endpoint* link = known(workspace)
    if link != NULL:
        return link
    link = dial(address, workspace, client)
    cdef Neighbour* neighbour = <Neighbour*>calloc(1, sizeof(Neighbour)) if link != NULL else NULL
    if neighbour != NULL:
        neighbour.link = link
        snprintf(neighbour.workspace, sizeof(neighbour.workspace), "%s", workspace)
        pthread_mutex_lock(&lock)
        neighbour.next, neighbours = neighbours, neighbour
        pthread_mutex_unlock(&lock)
    return link
