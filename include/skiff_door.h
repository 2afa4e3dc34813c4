/* For writing a daemon, which serves one port with many worker processes.
 *
 * Terms
 * - A door is the daemon's dispatcher: a listener that passes its connections on to workers.
 * - A knock is a connection request that is waiting at the dispatcher.
 * - A room is a worker listener: a listener without a port, which gets its sockets from the daemon.
 *
 * The dispatcher checks a client's key, and then reports a connection request. The daemon either
 * refuses it, or admits it and passes its socket to a worker, which adds it to its listener.
 * The handshake then starts again with the worker, which the client's program does not notice.
 *
 * A connection may open additional sockets later, such as tcp's stripes. Each of those also arrives
 * as a connection request, and names the worker listener that it belongs to.
 *
 * Close both kinds of listener with skiff_listener_close. The conventions of skiff.h apply.
 */
#ifndef SKIFF_DOOR_H
#define SKIFF_DOOR_H

#include "skiff_transport.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Special clients identify themselves by their private data (the `greeting` of skiff_options),
 * which is one of these strings without its NUL. */
#define SKIFF_FORWARDER "skiff forwarder"       /* forwards the result of a triggered chain */
#define SKIFF_SCIF_CLIENT "skiff scif client 1" /* uses the daemon as its SCIF gateway */
#define SKIFF_INQUIRER "skiff inquirer 1"       /* only asks for the daemon's status */

enum { SKIFF_MAX_WORKSPACE = 96 }; /* includes the final NUL */

/* A connection request. */
typedef struct skiff_knock {
    uint32_t size;
    /* 0 for a new client. For an additional socket, the number of its worker listener. */
    uint32_t room;
    uint64_t id;
    int forwarder;                       /* whether the private data is SKIFF_FORWARDER */
    char workspace[SKIFF_MAX_WORKSPACE]; /* the client's workspace setting */
    char peer_address[SKIFF_MAX_TEXT];
    /* The token that an additional socket presented. The dispatcher has not checked it. */
    unsigned char token[SKIFF_TOKEN_LENGTH];
    int scif_client, inquirer; /* whether the private data is SKIFF_SCIF_CLIENT or SKIFF_INQUIRER */
    int encrypted;             /* whether the connection will be, whichever transport it gets */
} skiff_knock;

/* Opens a dispatcher. `bell` is an eventfd that it increments for each connection request, and that
 * must stay open for as long as the dispatcher. */
int skiff_door_open(const char *address, const skiff_options *options, int bell,
                    skiff_listener **door);
/* Gets the oldest connection request that has not been reported yet, or fails with ENOENT. */
int skiff_door_next(skiff_listener *door, skiff_knock *knock);
/* Admits a request, and returns its socket, which the caller must close. The client finds
 * `workspace` in its skiff_endpoint_info. Fails with ENOENT if the client has disconnected. After
 * any other failure the request has been refused. */
int skiff_door_admit(skiff_listener *door, uint64_t id, const char *workspace);
/* Refuses a request. The client gets ECONNREFUSED, with `reason` in its error text. Fails with
 * ENOENT if the client has disconnected. */
int skiff_door_refuse(skiff_listener *door, uint64_t id, const char *reason);
/* Records the disconnect reason, one line of text, for a client that was admitted on `socket`.
 * Call it before you stop the client's worker, and close `socket` only after the worker has exited:
 * the client takes that to mean that nothing accesses its memory any more. The client then asks the
 * dispatcher for the reason, and its endpoint fails with it. A dispatcher that is closing waits
 * half a second for such queries. */
void skiff_door_dismiss(int socket, const char *reason);

/* Opens a worker listener with the number `room`, which must not be 0. Do not call skiff_accept on
 * it: its peers are served until they disconnect. */
int skiff_room_open(uint32_t room, const skiff_options *options, skiff_listener **listener);
/* Returns the number of bytes that count against the listener's memory_quota. */
uint64_t skiff_room_allocated(skiff_listener *listener);
/* Hands a socket over to a worker listener. Pass the request's `token` for an additional socket,
 * and NULL for a new client's. The listener shuts a client's socket down when it is done with it,
 * so the daemon can watch a duplicate to learn that the client has gone. */
int skiff_room_enter(skiff_listener *listener, int socket, const unsigned char *token);

#ifdef __cplusplus
}
#endif
#endif
