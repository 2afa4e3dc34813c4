/* For daemons: one port in front of many worker processes.
 *
 * The daemon listens with a door. A client that has shown the key knocks, and the daemon either
 * refuses it or takes its socket. The daemon passes that socket to a worker, which gives it to its
 * room: a listener without a port. There the handshake starts again, unknown to the client's
 * program. The further sockets of its link knock too, and say which room they are for.
 *
 * Doors and rooms end with skiff_listener_close. The conventions are those of skiff.h.
 */
#ifndef SKIFF_DOOR_H
#define SKIFF_DOOR_H

#include "skiff_transport.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The greeting, without its NUL, of a node that connects to forward a chain's result. */
#define SKIFF_FORWARDER "skiff forwarder"
/* That of a SCIF program that comes to use the daemon as its gateway. */
#define SKIFF_SCIF_CLIENT "skiff scif client 1"
/* That of a client that only asks how the daemon is. */
#define SKIFF_INQUIRER "skiff inquirer 1"

enum { SKIFF_MAX_WORKSPACE = 96 }; /* with the final NUL */

typedef struct skiff_knock {
    uint32_t size;
    uint32_t room; /* 0 for a client. Otherwise a further socket, whose token is unchecked */
    uint64_t id;
    int forwarder;
    char workspace[SKIFF_MAX_WORKSPACE]; /* the client's setting */
    char peer_address[SKIFF_MAX_TEXT];
    unsigned char token[SKIFF_TOKEN_LENGTH]; /* what a further socket has shown */
    int scif_client, inquirer;
    int encrypted; /* its link will be, whichever transport it gets */
} skiff_knock;

/* Each knock adds to `bell`, an eventfd that must outlast the door. */
int skiff_door_open(const char *address, const skiff_options *options, int bell,
                    skiff_listener **door);
/* Reports each knock once, oldest first. ENOENT. */
int skiff_door_next(skiff_listener *door, skiff_knock *knock);
/* Returns the socket, for the caller to close. A client finds `workspace` in skiff_endpoint_info.
 * ENOENT: it has gone. After any other failure it has been refused. */
int skiff_door_admit(skiff_listener *door, uint64_t id, const char *workspace);
/* A client gets ECONNREFUSED and the reason. ENOENT: it has gone. */
int skiff_door_refuse(skiff_listener *door, uint64_t id, const char *reason);
/* Keeps the reason, a line of text, with which an admitted client's endpoint is to fail. Call it
 * before the worker is stopped, and close `socket` once that is gone: its end tells the client that
 * nothing touches its memory any more. The client then asks the door for the reason, and a door
 * that is closing waits half a second for such questions. */
void skiff_door_dismiss(int socket, const char *reason);

/* `room` is not 0. Nobody accepts here: peers are served until they leave. */
int skiff_room_open(uint32_t room, const skiff_options *options, skiff_listener **listener);
/* The bytes that count against its memory_quota. */
uint64_t skiff_room_allocated(skiff_listener *listener);
/* Takes over the socket. `token` is NULL for a client's, which the room shuts down when it has
 * finished with it, so the daemon can watch a duplicate. */
int skiff_room_enter(skiff_listener *listener, int socket, const unsigned char *token);

#ifdef __cplusplus
}
#endif
#endif
