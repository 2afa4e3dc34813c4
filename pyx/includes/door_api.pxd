# skiff_door.h for Cython. A door is a daemon's dispatcher, a room is a worker's listener, and a
# knock is a connection request. The header documents each name.
from libc.stdint cimport uint32_t, uint64_t

from pyx.includes.api cimport SKIFF_MAX_TEXT, skiff_listener, skiff_options
from pyx.includes.transport_api cimport SKIFF_TOKEN_LENGTH


cdef extern from "skiff_door.h" nogil:
    const char* SKIFF_FORWARDER
    const char* SKIFF_SCIF_CLIENT
    const char* SKIFF_INQUIRER
    enum:
        SKIFF_MAX_WORKSPACE

    ctypedef struct skiff_knock:
        uint32_t size
        uint32_t room
        uint64_t id
        bint forwarder
        char workspace[SKIFF_MAX_WORKSPACE]
        char peer_address[SKIFF_MAX_TEXT]
        unsigned char token[SKIFF_TOKEN_LENGTH]
        bint scif_client
        bint inquirer
        bint encrypted

    int skiff_door_open(const char* address, const skiff_options* options, int event_fd,
                        skiff_listener** door)
    int skiff_door_next(skiff_listener* door, skiff_knock* knock)
    int skiff_door_admit(skiff_listener* door, uint64_t id, const char* workspace)
    int skiff_door_refuse(skiff_listener* door, uint64_t id, const char* reason)
    void skiff_door_dismiss(int socket, const char* reason)
    int skiff_room_open(uint32_t room, const skiff_options* options, skiff_listener** listener)
    uint64_t skiff_room_allocated(skiff_listener* listener)
    int skiff_room_enter(skiff_listener* listener, int socket, const unsigned char* token)
