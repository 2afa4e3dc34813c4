/* The contract between Skiff's engine and a transport.
 *
 * A transport is a shared object, libskiff_NAME.so, that exports skiff_transport_open. It gives an
 * ordered, reliable stream of bytes each way, and may give access to the peer's memory. Strides,
 * fences, fused operations and emulated RMA are the engine's work. It needs this header and
 * skiff.h to compile, and links against nothing of Skiff's.
 *
 * Structs grow only at their ends, and the two tables say their sizes, so a plug-in keeps working
 * with later releases. SKIFF_TRANSPORT_VERSION changes only if a meaning does.
 *
 * No function blocks or raises a signal. A failure is a negative errno value, with its cause passed
 * to host->fail. The engine makes one call at a time on a link, except that put and get may run on
 * two threads at once. Every entry is required unless it is marked otherwise.
 *
 * Calls may come on the program's threads, which take signals. Repeat a system call that gives
 * EINTR: that is no failure, and no wake-up would follow it.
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
    SKIFF_MAX_OFFER = 4096,
    SKIFF_MAX_KEY = 512,
    SKIFF_TOKEN_LENGTH = 24,
    SKIFF_MAX_STRIPES = 32,
    SKIFF_MAX_PIECES = 256 /* iovecs in one call of send, recv, put or get */
};

/* What the engine does for a transport. */
typedef struct skiff_host {
    uint32_t size;
    /* Records the cause and returns -code. To EMFILE it adds the limit and the remedy. */
    int (*fail)(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
    const char *(*setting)(const skiff_settings *settings, const char *name);
    /* A kept descriptor is closed in forked children. drop closes it. Both let -1 pass, and keep
     * closes the descriptor and returns -1 if it fails. */
    int (*keep)(int descriptor);
    void (*drop)(int descriptor);
} skiff_host;

typedef struct skiff_link_setup {
    const skiff_settings *settings;
    const struct sockaddr *local, *peer; /* the two ends of the handshake's socket */
    socklen_t local_length, peer_length;
    /* A one-time secret that both sides hold. A TCP connection to the listener that starts with
     * these bytes is given to the listening side's adopt. */
    const unsigned char *token;
    int automatic; /* neither side named the transport, so it should refuse a slow way */
    const char *name; /* the one that the plug-in was opened by */
    /* For offer: SKIFF_MAX_STRIPES more such secrets, end to end, for it to pass on. A connection
     * that starts with one is given to adopt_stripe. */
    const unsigned char *stripe_tokens;
    int is_stripe; /* for wrap_socket */
} skiff_link_setup;

typedef struct skiff_region {
    void *memory;
    uint64_t length;
    uint32_t access; /* SKIFF_READABLE and SKIFF_WRITABLE; other bits may be set too */
    int file; /* the file that backs the memory, or -1 */
    uint64_t file_offset;
    uint32_t kind; /* SKIFF_HOST, or with SKIFF_LINK_GPU_DIRECT also SKIFF_CUDA */
} skiff_region;

/* How this side reaches one of the peer's regions. With neither field set, frames carry it. */
typedef struct skiff_reach {
    void *mapped;
    uint64_t native;             /* not 0: the handle for put and get, or for start */
    char reason[SKIFF_MAX_TEXT]; /* why each faster way was refused */
} skiff_reach;

enum {
    SKIFF_LINK_INSTANT = 1, /* the peer can receive bytes as soon as send has taken them */
    SKIFF_LINK_PRIVATE = 2, /* no byte crosses a network in the clear */
    SKIFF_LINK_BORROWS = 4, /* send may go on using a piece that is marked as stable */
    /* The link holds bytes in this process, and loses those that have not arrived when it closes.
     * The engine arms it after every use, and makes a last round trip before it closes. */
    SKIFF_LINK_DRIVEN = 8,
    /* Accesses take effect in the order started, and in order with the bytes sent. A write may
     * still overtake a read. */
    SKIFF_LINK_ORDERED = 16,
    SKIFF_LINK_GPU_DIRECT = 32, /* expose takes CUDA memory, when the gpu_direct setting is on */
    /* The engine may encrypt by carrying TLS in the link's streams. Once establish has given 0 it
     * then calls only send, recv, arm, stripe and close, and send must take 1 KiB at once. */
    SKIFF_LINK_SEALABLE = 64,
    /* A firewall could forget the link, so the engine sends a few bytes on it now and then. */
    SKIFF_LINK_KEEPALIVE = 128
};

enum {
    SKIFF_SEND_PASSIVE = 1,   /* wake the peer only if it asked for SKIFF_WAKE_PASSIVE */
    SKIFF_SEND_STABLE = 2,    /* the last piece is large, and is kept until the peer has it */
    SKIFF_SEND_ALL_STABLE = 4 /* the same holds for every piece */
};

/* A plain, contiguous read or write. The fields are a skiff_transfer's. */
typedef struct skiff_errand {
    uint8_t kind, flags;
    uint64_t offset, length;
    void *local;
} skiff_errand;

/* One contiguous piece of a plain read or write, for a link that moves it in the background. */
typedef struct skiff_access {
    uint8_t kind;    /* SKIFF_WRITE or SKIFF_READ */
    uint8_t follows; /* it belongs to the same transfer as the last piece started */
    uint64_t native, offset, length;
    void *local;
    uint64_t local_run; /* how many bytes from `local` on the transfer will use */
    uint8_t on_device;  /* `local` is CUDA memory; only with SKIFF_LINK_GPU_DIRECT */
} skiff_access;

enum { SKIFF_EXPRESS_DECLINED, SKIFF_EXPRESS_DONE, SKIFF_EXPRESS_UNSURE };

enum { SKIFF_WAKE_INPUT = 1, SKIFF_WAKE_PASSIVE = 2, SKIFF_WAKE_ROOM = 4 };

typedef struct skiff_transport {
    uint32_t version;        /* SKIFF_TRANSPORT_VERSION */
    uint32_t size;           /* sizeof(skiff_transport) */
    uint32_t traits;         /* SKIFF_LINK_* */
    const char *frames_name; /* what users are told the paths are called */
    const char *native_name; /* with put and get, or start */

    /* Whether it can work on this machine. On success `detail` says what it offers. Before a
     * connection `capacity` is 0, and checks that offer or connect will repeat may be left out. */
    int (*probe)(const skiff_settings *settings, char *detail, size_t capacity, const char *name);

    /* The listening side makes a link and returns the length of its offer. The connecting side
     * makes its own and returns the length of an answer, for the listening side's join. Both travel
     * in TLS, and have from 0 to SKIFF_MAX_OFFER bytes. After connect or join, each side calls
     * establish. While that gives -EAGAIN it is called again when the descriptor in `wait`, if it
     * has set one, is ready. The listening side goes on likewise after a 0, until the other side
     * has had its 0. After any failure the engine closes the link, if `link` has been set. These
     * calls, and probe, never overlap, whatever their links. */
    int (*offer)(const skiff_link_setup *setup, void *offer, void **link);
    int (*connect)(const skiff_link_setup *setup, const void *offer, size_t length, void *answer,
                   void **link);
    int (*join)(void *link, const void *answer, size_t length); /* optional */
    int (*establish)(void *link, struct pollfd *wait);
    void (*adopt)(void *link, int kept_socket); /* optional */

    /* Both return the bytes moved, 0 if they would have to wait, and -ECONNRESET after the end of
     * the stream. Bytes that send did not take are the next ones offered to it. There are at
     * most SKIFF_MAX_PIECES, never all empty. After a recv that does not fill its pieces the
     * engine may sleep, so bytes that it left behind need a new event on the descriptor. */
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

    /* Ends the stream at once, in any state, and frees the link. */
    void (*close)(void *link);

    /* Optional: the core from which the peer has woken us since the last call, or -1. */
    int (*waker_core)(void *link);

    /* Optional. expose returns the length of a key for the peer's attach; or -EAGAIN until the
     * peer has attached earlier ones; or -EPERM, and then frames carry the region's data and the
     * peer is told the cause. Keys are attached once each, in order. `region` stays valid until
     * the link closes or the optional conceal is called with it, once the peer has let go. */
    int (*expose)(void *link, const skiff_region *region, void *key);
    void (*conceal)(void *link, const skiff_region *region);
    int (*attach)(void *link, const void *key, size_t key_length, uint64_t length, uint32_t access,
                  skiff_reach *reach);
    void (*detach)(void *link, void *mapped, uint64_t native, uint64_t length);
    /* With attach. Remote pieces hold offsets into the region, and may be overwritten. They return
     * the bytes that have landed, -EFAULT if frames must carry this transfer, or -EPERM if they
     * must carry all of the region's. */
    ssize_t (*put)(void *link, uint64_t native, const struct iovec *local, int local_count,
                   struct iovec *remote, int remote_count);
    ssize_t (*get)(void *link, uint64_t native, const struct iovec *local, int local_count,
                   struct iovec *remote, int remote_count);
    /* In place of put and get. start returns how many of the bytes it has taken on, 0 if it would
     * have to wait for earlier ones, or an error as put does. It may hold them back until submit.
     * landed counts the bytes, from the link's first on, that are known to have arrived. abort
     * returns once nothing will touch a local buffer again; only detach and close follow it. */
    ssize_t (*start)(void *link, const skiff_access *access);
    int (*submit)(void *link);
    uint64_t (*landed)(void *link);
    void (*abort)(void *link);
    /* Optional, and tried before put and get: has a peer that is polling run a small errand.
     * After UNSURE the peer has either refused it, or will finish it before receiving more. */
    int (*express)(void *link, const skiff_errand *errand);
    /* Optional, and called whenever the engine polls. Returns whether anything happened; a failure
     * is for recv to report. The peer's errands go to `run`, which a window may make fail. */
    int (*progress)(void *link, int (*run)(void *context, const skiff_errand *errand),
                    void *context);
    /* Optional: further streams to the same peer, as many on each side, for large payloads. Counts
     * from 0, and gives NULL past the end. A stripe takes send, recv and arm, and closes with its
     * link. Two threads, one sending and one receiving, may use each while the link is in use. */
    void *(*stripe)(void *link, int index);
    void (*adopt_stripe)(void *link, int index, int kept_socket); /* optional */
    /* Optional: the link has been quiet for a while, and should give back what memory it can.
     * Returns whether one more call, a little later, could give back more. */
    int (*trim)(void *link);
    /* Optional, with start: a count that grows as pieces end. The engine gives up on accesses if
     * neither this nor landed has grown for peer_timeout, so keep a piece to some MiB. */
    uint64_t (*completed)(void *link);
    /* Optional, on one host: a word that both processes see, for atomic access, and that starts
     * at 0. Each side has one; this gives ours or the peer's. Any thread may call it. With it, expose
     * is also called for an empty region whose key is never attached. -EPERM then means that the
     * peer is another user, and rules out CUDA IPC. */
    uint32_t *(*shared_word)(void *link, int ours);
    /* In place of offer, connect and establish, for a link that runs on the handshake's own socket.
     * It takes over the descriptor, even if it fails, and moves no byte until send or recv is
     * called. The engine encrypts such a link, and opens its stripes, each a link like it. It then
     * calls only send, recv, arm, trim and close; one thread may send while another receives or
     * trims. */
    int (*wrap_socket)(const skiff_link_setup *setup, int kept_socket, void **link);
} skiff_transport;

/* Called once for each name that the plug-in is loaded by. Unused entries are NULL. A NULL
 * table refuses the name. */
const skiff_transport *skiff_transport_open(const skiff_host *host, const char *name);

#ifdef __cplusplus
}
#endif
#endif
