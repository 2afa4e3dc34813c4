/* The interface between Skiff's engine and a transport.
 *
 * A transport is a shared object, libskiff_NAME.so, that exports skiff_transport_open. It needs
 * this header and skiff.h to compile, and links against nothing of Skiff's. A link is one of its
 * connections. Each link provides an ordered, reliable byte stream in each direction, and may also
 * provide RMA. The engine sends its own protocol messages, called frames, on the stream. With them
 * it implements strides, fences, fused operations, and RMA where the link has none.
 *
 * Some names here stand for ideas that verbs and UCX call something else:
 *
 *   offer, connect, join   wireup
 *   expose, conceal        register and deregister a memory region
 *   attach, detach         unpack and release a remote key (rkey)
 *   reach                  an unpacked rkey
 *   native                 the transport's own RMA, as opposed to RMA emulated with frames
 *   landed                 remotely complete
 *   errand, express        an inline request, and sending one
 *   piece                  one iovec, or one contiguous part of a transfer
 *
 * No function may block or raise a signal. A function that fails passes the cause to host->fail and
 * returns a negative errno value. The engine makes one call at a time on a link, except that put
 * and get may run on two threads at once. Every entry is required unless it is marked otherwise.
 *
 * Calls may come on the application's threads, which receive signals. Repeat a system call that
 * gives EINTR, because that is not a failure and no wake-up would follow it.
 *
 * Structs grow only at their ends, and skiff_host and skiff_transport carry their sizes, so a
 * plug-in keeps working with later releases. SKIFF_TRANSPORT_VERSION changes only if a meaning
 * does.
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
    SKIFF_NOTIFICATION_SIZE = 32,
    SKIFF_MAX_PIECES = 256 /* iovecs in one call of send, recv, put or get */
};

/* The engine's functions that a transport may call. */
typedef struct skiff_host {
    uint32_t size;
    /* Records the cause of a failure and returns -code. For EMFILE it adds the limit on descriptors
     * and how to raise it. */
    int (*fail)(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
    /* Returns a setting's value as text. */
    const char *(*setting)(const skiff_settings *settings, const char *name);
    /* keep marks a descriptor to be closed in forked children, and returns it. If that fails, it
     * closes the descriptor and returns -1. drop closes a kept descriptor. Both accept -1. */
    int (*keep)(int descriptor);
    void (*drop)(int descriptor);
} skiff_host;

/* What a transport needs to create a link. */
typedef struct skiff_link_setup {
    const skiff_settings *settings;
    const struct sockaddr *local, *peer; /* the two ends of the handshake's socket */
    socklen_t local_length, peer_length;
    /* A one-time secret of SKIFF_TOKEN_LENGTH bytes that both sides hold. If a new connection to
     * the listener starts with these bytes, the engine passes its socket to adopt. */
    const unsigned char *token;
    int automatic; /* neither side named this transport, so it should fail if it would be slow */
    const char *name; /* the name that was passed to skiff_transport_open */
    /* For offer only: SKIFF_MAX_STRIPES more tokens, back to back, which it may send to the peer.
     * If a new connection starts with one of them, the engine passes its socket to adopt_stripe. */
    const unsigned char *stripe_tokens;
    int is_stripe; /* for wrap_socket: the socket is a stripe, not the main stream */
} skiff_link_setup;

/* The memory of a window, to be registered. */
typedef struct skiff_region {
    void *memory;
    uint64_t length;
    uint32_t access; /* SKIFF_READABLE and SKIFF_WRITABLE; other bits may be set too */
    int file; /* the file that backs the memory, or -1 */
    uint64_t file_offset;
    uint32_t kind; /* SKIFF_HOST, or with SKIFF_LINK_GPU_DIRECT also SKIFF_CUDA */
    /* The frame that notifies the region's window. See `notified` in skiff_access. */
    unsigned char notification[SKIFF_NOTIFICATION_SIZE];
} skiff_region;

/* An unpacked remote key: how this side accesses one of the peer's regions. If neither `mapped` nor
 * `native` is set, frames carry the region's data. */
typedef struct skiff_reach {
    void *mapped;                /* the region's address, if it is mapped into this process */
    uint64_t native;             /* if not 0, the handle for put and get, or for start */
    char reason[SKIFF_MAX_TEXT]; /* for the user: why each faster path was refused */
} skiff_reach;

/* The traits of a transport's links. */
enum {
    SKIFF_LINK_INSTANT = 1, /* immediate: the peer can receive bytes as soon as send returns */
    SKIFF_LINK_PRIVATE = 2, /* needs no encryption: no byte crosses a network in the clear */
    SKIFF_LINK_BORROWS = 4, /* zero-copy send: it may use a stable piece after send returns */
    /* Manual progress: the link buffers bytes in this process, and loses those that have not
     * arrived when it closes. The engine arms it after every use, and flushes it with a round trip
     * before it closes. */
    SKIFF_LINK_DRIVEN = 8,
    /* RMA operations take effect in the order that they were started, and in order with the bytes
     * sent. A write may still overtake a read. */
    SKIFF_LINK_ORDERED = 16,
    SKIFF_LINK_GPU_DIRECT = 32, /* expose accepts CUDA memory if the gpu_direct setting is on */
    /* The engine may wrap the link's streams in TLS. It then calls only send, recv, arm, stripe and
     * close once establish has returned 0, and send must accept 1 KiB at once. */
    SKIFF_LINK_SEALABLE = 64,
    /* A firewall could drop an idle link, so the engine sends a few bytes on it now and then. */
    SKIFF_LINK_KEEPALIVE = 128,
    /* `native` is the window's address in the peer, so one put or get can span several windows. */
    SKIFF_LINK_ADDRESSES = 256
};

/* The flags of send. A stable piece is large, and stays valid until the peer has received it. */
enum {
    SKIFF_SEND_PASSIVE = 1,   /* wake the peer only if it asked for SKIFF_WAKE_PASSIVE */
    SKIFF_SEND_STABLE = 2,    /* the last piece is stable */
    SKIFF_SEND_ALL_STABLE = 4 /* every piece is stable */
};

/* An inline request: a small, contiguous read or write that the peer carries out while it polls.
 * The fields mean the same as in skiff_transfer. */
typedef struct skiff_errand {
    uint8_t kind, flags;
    uint64_t offset, length;
    void *local;
} skiff_errand;

/* An asynchronous RMA operation: one contiguous piece of a plain read or write. */
typedef struct skiff_access {
    uint8_t kind;    /* SKIFF_WRITE or SKIFF_READ */
    uint8_t follows; /* it continues the transfer of the previous operation */
    uint64_t native, offset, length;
    void *local;
    uint64_t local_run; /* how many contiguous bytes at `local` the whole transfer will use */
    uint8_t on_device;  /* `local` is CUDA memory; only with SKIFF_LINK_GPU_DIRECT */
    /* The whole transfer has `total` bytes, which lie in the `extent` bytes at `extent_start`. */
    uint64_t total, extent;
    void *extent_start;
    void *registration; /* if not NULL, one from register_buffer that covers this piece */
    /* If not NULL, this is the last piece of a write that notifies. A transport that accepts all of
     * it may set `*notified`. It then adds the region's `notification` to the peer's stream, once
     * the piece has landed, as if it had been sent now. */
    uint8_t *notified;
} skiff_access;

/* What a link has asked of its network card so far. */
typedef struct skiff_link_counters {
    uint64_t registrations, work_requests;
} skiff_link_counters;

/* The results of express. */
enum {
    SKIFF_EXPRESS_DECLINED, /* the peer has not taken the request, and never will */
    SKIFF_EXPRESS_DONE,
    SKIFF_EXPRESS_UNSURE /* the peer has refused it, or will finish it before receiving more */
};

/* The events of arm. */
enum {
    SKIFF_WAKE_INPUT = 1,   /* bytes have arrived */
    SKIFF_WAKE_PASSIVE = 2, /* bytes have arrived that were sent with SKIFF_SEND_PASSIVE */
    SKIFF_WAKE_ROOM = 4     /* send can take more */
};

typedef struct skiff_transport {
    uint32_t version;        /* SKIFF_TRANSPORT_VERSION */
    uint32_t size;           /* sizeof(skiff_transport) */
    uint32_t traits;         /* SKIFF_LINK_* */
    const char *frames_name; /* the name that users see for the path through frames */
    const char *native_name; /* the same for put and get, or start, if it has them */

    /* Checks that the transport can work on this machine. On success it describes itself in
     * `detail`. Before a connection `capacity` is 0, and it may then skip the checks that offer or
     * connect will repeat. */
    int (*probe)(const skiff_settings *settings, char *detail, size_t capacity, const char *name);

    /* Wireup. The listener calls offer, which creates a link, writes a message for the client and
     * returns its length. The client passes that to connect, which creates its own link, writes a
     * response to `answer` and returns its length. The listener passes the response to join. Both
     * messages travel in TLS, and have from 0 to SKIFF_MAX_OFFER bytes.
     *
     * Each side then calls establish. While it returns -EAGAIN, the engine calls it again when the
     * descriptor in `wait`, if it has set one, is ready. The listener keeps doing so after a 0,
     * until the client's establish has returned 0 too. After any failure the engine closes the
     * link, if `*link` has been set. These calls and probe never overlap, even on different links.
     */
    int (*offer)(const skiff_link_setup *setup, void *offer, void **link);
    int (*connect)(const skiff_link_setup *setup, const void *offer, size_t length, void *answer,
                   void **link);
    int (*join)(void *link, const void *answer, size_t length); /* optional */
    int (*establish)(void *link, struct pollfd *wait);
    void (*adopt)(void *link, int kept_socket); /* optional */

    /* Both return the number of bytes moved, 0 if they would block, and -ECONNRESET after the end
     * of the stream. The bytes that send did not take are the next ones that it is given. `count`
     * is at most SKIFF_MAX_PIECES, and at least one piece is not empty. The engine may sleep after
     * a recv that does not fill its pieces, so any bytes left behind need a new event on the
     * descriptor. */
    ssize_t (*send)(void *link, const struct iovec *pieces, int count, unsigned flags);
    ssize_t (*recv)(void *link, const struct iovec *pieces, int count);
    /* These replace recv on a link that keeps its received bytes contiguous. view points at all of
     * them and returns their number. consume frees the first `length`. */
    ssize_t (*view)(void *link, const void **bytes);
    void (*consume)(void *link, size_t length);

    /* Requests a wake-up on the SKIFF_WAKE_* events in `wake`, or on none if it is 0. It sets
     * `wait` to the descriptor, which must never change, and to the events that the engine sleeps
     * on, edge-triggered. It returns 1 if an event has already come, so that the engine must not
     * sleep. */
    int (*arm)(void *link, unsigned wake, struct pollfd *wait);

    /* Ends the stream at once, in any state, and frees the link. */
    void (*close)(void *link);

    /* Optional. Returns the core on which the peer ran when it woke us, or -1 if it has not woken
     * us since the last call. The engine avoids polling on that core. */
    int (*waker_core)(void *link);

    /* Optional: memory registration. expose registers a region, writes a packed remote key of at
     * most SKIFF_MAX_KEY bytes, and returns its length. It may instead return -EAGAIN until the
     * peer has unpacked earlier keys, or -EPERM, after which frames carry the region's data and the
     * peer is told the cause. `region` stays valid until the link closes or the engine calls
     * conceal, which is optional and deregisters it. That happens only after the peer has released
     * its key.
     *
     * At the peer, attach unpacks each key once, in order, and detach releases it.
     */
    int (*expose)(void *link, const skiff_region *region, void *key);
    void (*conceal)(void *link, const skiff_region *region);
    int (*attach)(void *link, const void *key, size_t key_length, uint64_t length, uint32_t access,
                  skiff_reach *reach);
    void (*detach)(void *link, void *mapped, uint64_t native, uint64_t length);
    /* Synchronous RMA, for a link that has attach. Each remote iov_base is an offset into the
     * region, and may be overwritten. Both return the number of bytes copied, -EFAULT if frames
     * must carry this transfer, or -EPERM if frames must carry all of this region's transfers. */
    ssize_t (*put)(void *link, uint64_t native, const struct iovec *local, int local_count,
                   struct iovec *remote, int remote_count);
    ssize_t (*get)(void *link, uint64_t native, const struct iovec *local, int local_count,
                   struct iovec *remote, int remote_count);
    /* Asynchronous RMA, in place of put and get. start returns how many bytes it has accepted, 0 if
     * earlier operations must complete first, or an error as put does. It may queue them until
     * submit. landed returns how many bytes, counted from the link's first, are known to have
     * arrived. abort returns once nothing will touch a local buffer again; only detach and close
     * follow it. */
    ssize_t (*start)(void *link, const skiff_access *access);
    int (*submit)(void *link);
    uint64_t (*landed)(void *link);
    void (*abort)(void *link);
    /* Optional, and tried before put and get. Sends an inline request to a peer that is polling,
     * and returns a SKIFF_EXPRESS_* value. */
    int (*express)(void *link, const skiff_errand *errand);
    /* Optional. The engine calls it whenever it polls. It passes the peer's inline requests to
     * `run`, which fails if the window refuses one. It returns whether anything happened, and
     * leaves failures for recv to report. */
    int (*progress)(void *link, int (*run)(void *context, const skiff_errand *errand),
                    void *context);
    /* Optional. Returns a stripe: an extra stream to the same peer, for large payloads. Both sides
     * must have the same number. `index` counts from 0, and the result is NULL past the last. The
     * engine calls send, recv and arm on a stripe, and closing the link closes it. One thread may
     * send on it and another receive, while the link itself is in use. */
    void *(*stripe)(void *link, int index);
    void (*adopt_stripe)(void *link, int index, int kept_socket); /* optional */
    /* Optional. The link has been idle for a while, and should free what memory it can. Returns
     * whether one more call, a little later, could free more. */
    int (*trim)(void *link);
    /* Optional, with start. Returns a count that grows as operations complete. The engine gives up
     * on them if neither this nor landed has grown for peer_timeout, so keep each to a few MiB. */
    uint64_t (*completed)(void *link);
    /* Optional, for a link within one host. Each side has one word of shared memory for atomic
     * access, which starts at 0. This returns ours or the peer's, and any thread may call it. If it
     * is present, the engine also calls expose with an empty region whose key is never unpacked.
     * -EPERM from that call means that the peer is another user, which rules out CUDA IPC. */
    uint32_t *(*shared_word)(void *link, int ours);
    /* This replaces offer, connect and establish for a link that runs on the handshake's own
     * socket. It takes ownership of the descriptor, even if it fails, and moves no byte until send
     * or recv is called. The engine encrypts such a link, and opens its stripes, each as another
     * such link. It then calls only send, recv, arm, trim and close. One thread may send while
     * another receives or trims. */
    int (*wrap_socket)(const skiff_link_setup *setup, int kept_socket, void **link);
    /* Optional, with start. Registers memory that will be the local side of many transfers, or
     * returns NULL. The engine deregisters it before the pages change or the link closes, once no
     * operation uses it. That call may come on any thread, and beside another on the link. */
    void *(*register_buffer)(void *link, void *memory, uint64_t length);
    void (*deregister_buffer)(void *registration);
    skiff_link_counters (*counters)(void *link); /* optional */
} skiff_transport;

/* The engine calls this once for each name under which it loads the plug-in. Unused entries of the
 * table are NULL. Returning NULL refuses the name. */
const skiff_transport *skiff_transport_open(const skiff_host *host, const char *name);

#ifdef __cplusplus
}
#endif
#endif
