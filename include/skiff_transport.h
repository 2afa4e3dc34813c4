/* The contract between Skiff's engine and a transport.
 *
 * A transport is a shared object, libskiff_NAME.so, that exports skiff_transport_open. It gives an
 * ordered, reliable stream of bytes each way, and may give access to the peer's memory. Strides,
 * fences, fused operations and emulated RMA are the engine's work.
 *
 * No function blocks or raises a signal. A failure is a negative errno value, with its cause passed
 * to host->fail. The engine makes one call at a time on a link, except that put and get may run on
 * two threads at once.
 */
#ifndef SKIFF_TRANSPORT_H
#define SKIFF_TRANSPORT_H

#include <poll.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "skiff.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SKIFF_TRANSPORT_VERSION = 1,
    SKIFF_MAX_OFFER = 1024,
    SKIFF_MAX_KEY = 512,
    SKIFF_TOKEN_LENGTH = 24
};

/* What the engine does for a transport. */
typedef struct skiff_host {
    /* Records the cause and returns -code. */
    int (*fail)(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
    const char *(*setting)(const skiff_settings *settings, const char *name);
    /* A kept descriptor is closed in forked children. keep passes -1 through; drop closes. */
    int (*keep)(int descriptor);
    void (*drop)(int descriptor);
} skiff_host;

typedef struct skiff_link_setup {
    const skiff_settings *settings;
    const struct sockaddr *peer; /* the other end of the handshake's socket */
    socklen_t peer_length;
    /* A one-time secret that both sides hold. A TCP connection to the listener that starts with
     * these bytes is given to the listening side's adopt. */
    const unsigned char *token;
} skiff_link_setup;

typedef struct skiff_region {
    void *memory;
    uint64_t length;
    uint32_t access;
    int file; /* the file that backs the memory, or -1 */
    uint64_t file_offset;
} skiff_region;

/* How this side reaches one of the peer's regions. With neither field set, frames carry the data. */
typedef struct skiff_reach {
    void *mapped;
    uint64_t native;             /* not 0: the handle for put and get */
    char reason[SKIFF_MAX_TEXT]; /* why each faster way was refused */
} skiff_reach;

enum {
    SKIFF_LINK_INSTANT = 1, /* the peer can receive bytes as soon as send has taken them */
    SKIFF_LINK_PRIVATE = 2, /* no byte crosses a network in the clear */
    SKIFF_LINK_BORROWS = 4  /* send may go on using a piece that is marked SKIFF_SEND_STABLE */
};

enum {
    SKIFF_SEND_PASSIVE = 1, /* wake the peer only if it asked for SKIFF_WAKE_PASSIVE */
    SKIFF_SEND_STABLE = 2   /* the last piece is large, and is kept until the peer has it */
};

/* A plain, contiguous read or write. The fields are a skiff_transfer's. */
typedef struct skiff_errand {
    uint8_t kind, flags;
    uint64_t offset, length;
    void *local;
} skiff_errand;

enum { SKIFF_EXPRESS_DECLINED, SKIFF_EXPRESS_DONE, SKIFF_EXPRESS_UNSURE };

enum { SKIFF_WAKE_INPUT = 1, SKIFF_WAKE_PASSIVE = 2, SKIFF_WAKE_ROOM = 4 };

typedef struct skiff_transport {
    uint32_t version;
    uint32_t traits;         /* SKIFF_LINK_* */
    const char *frames_name; /* what users are told the paths are called */
    const char *native_name;

    /* Whether it can work on this machine. On success `detail` says what it offers. */
    int (*probe)(const skiff_settings *settings, char *detail, size_t capacity);

    /* The listening side makes a link and returns the length of its offer, which reaches the
     * connecting side over TLS. That side calls connect, then establish until it gives 0; then the
     * listening side calls establish until it gives 0. With -EAGAIN, `wait` names what to wait
     * for; its descriptor is -1 while only adopt can help. */
    int (*offer)(const skiff_link_setup *setup, void *offer, void **link);
    int (*connect)(const skiff_link_setup *setup, const void *offer, size_t length, void **link);
    int (*establish)(void *link, struct pollfd *wait);
    void (*adopt)(void *link, int kept_socket); /* optional */

    /* Both return the bytes moved, 0 if they would have to wait, and -ECONNRESET after the end of
     * the stream. Bytes that send did not take are the next ones offered to it. */
    ssize_t (*send)(void *link, const struct iovec *pieces, int count, unsigned flags);
    ssize_t (*recv)(void *link, const struct iovec *pieces, int count);
    /* In place of recv, for a link that holds arrived bytes in one run: shows them all, and frees
     * the first `length`. */
    ssize_t (*view)(void *link, const void **bytes);
    void (*consume)(void *link, size_t length);

    /* Asks for a wake-up on the SKIFF_WAKE_* events, or for none. `wait` names the descriptor,
     * always the same one, and the events to sleep on, edge-triggered. Returns 1 if the engine
     * must not sleep because an event has already come. */
    int (*arm)(void *link, unsigned wake, struct pollfd *wait);

    /* Optional: the core from which the peer has woken us since the last call, or -1. */
    int (*waker_core)(void *link);

    /* Optional. expose returns the length of a key for the peer's attach, or -EAGAIN until the
     * peer has attached earlier ones. Keys are attached once each, in order. */
    int (*expose)(void *link, const skiff_region *region, void *key);
    int (*attach)(void *link, const void *key, size_t key_length, uint64_t length, uint32_t access,
                  skiff_reach *reach);
    void (*detach)(void *link, void *mapped, uint64_t native, uint64_t length);
    /* With attach. Remote pieces hold offsets into the region, and may be overwritten. They return
     * the bytes that have landed, or -EPERM if frames must take over. */
    ssize_t (*put)(void *link, uint64_t native, const struct iovec *local, int local_count,
                   struct iovec *remote, int remote_count);
    ssize_t (*get)(void *link, uint64_t native, const struct iovec *local, int local_count,
                   struct iovec *remote, int remote_count);
    /* Optional, and tried before put and get: has a peer that is polling run a small errand.
     * After UNSURE the peer has either refused it, or will finish it before receiving more. */
    int (*express)(void *link, const skiff_errand *errand);
    /* Called whenever the engine polls. Gives the peer's errand to `run`, which fails if the window
     * forbids it. Returns whether there was one. */
    int (*progress)(void *link, int (*run)(void *context, const skiff_errand *errand),
                    void *context);

    /* Ends the stream at once, in any state, and frees the link. */
    void (*close)(void *link);
} skiff_transport;

const skiff_transport *skiff_transport_open(const skiff_host *host);

#ifdef __cplusplus
}
#endif
#endif
