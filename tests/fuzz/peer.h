/* Plays a peer, with the frames of pyx/engine/core/wire.pxd. */
#pragma once
#include "input.h"

skiff_endpoint *skiff_fuzz_open(skiff_listener *listener);
void skiff_fuzz_feed(skiff_endpoint *, const char *bytes, size_t size, size_t step, int for_reader);
void skiff_fuzz_hang_up(skiff_endpoint *endpoint);
void skiff_fuzz_end(skiff_endpoint *endpoint);
const char *skiff_fuzz_sent(size_t *size);

enum {
    RESPONSE = 32,
    NOTIFY,
    FRAGMENT,
    RETRACT,
    CREDIT,
    ANNOUNCE,
    DEREGISTER,
    RELEASE,
    FENCE_PEER,
    PEER_FENCED,
    DEFINE,
    CANCEL_CHAIN,
    CHAIN_STATUS,
    LOCKING,
    LOCKING_SEEN,
    LOCKED,
    LOCK,
    UNLOCK,
    STRIPES,
    TAG,
    FRAME_KINDS
};
enum { CALL = 4 };

struct frame {
    uint8_t kind, flags, op, type;
    uint32_t ext;
    uint64_t offset, length, value;
};
struct announcement {
    uint32_t access, itemsize, ndim, name_size, dtype_size, device;
    uint64_t process;
};

static skiff_listener *listener;
static skiff_endpoint *endpoint;
static struct bytes stream, ext;
static size_t step;

static inline void listen_with(const char *const *pairs) {
    skiff_settings *settings;
    MUST(skiff_settings_load(&settings) == 0);
    MUST(skiff_settings_set(settings, "spin_time", "0") == 0);
    for (; *pairs; pairs += 2) MUST(skiff_settings_set(settings, pairs[0], pairs[1]) == 0);
    skiff_options options = SKIFF_INIT(skiff_options, .settings = settings);
    MUST(skiff_listen("127.0.0.1:0", &options, &listener) == 0);
    skiff_settings_free(settings);
}

static inline void open_endpoint(void) {
    endpoint = skiff_fuzz_open(listener);
    step = PICK(1 << 20, 1 << 20, 1 << 20, 61, 7);
    stream.size = ext.size = 0;
}

/* With what has been put in `ext`. Its payload follows in `stream`. */
static inline void put_frame(struct frame frame) {
    frame.ext = about(ext.size);
    put(&stream, &frame, sizeof frame);
    put(&stream, ext.data, ext.size);
    ext.size = 0;
}

static inline void deliver(void) {
    if (!has_input() && step < 64) skiff_fuzz_hang_up(endpoint);
    skiff_fuzz_feed(endpoint, stream.data, stream.size, stream.size > 4096 ? 1 << 20 : step, false);
    stream.size = 0;
}

static inline bool goes_on(void) { return has_input() && !(skiff_state(endpoint) & SKIFF_ENDED); }

/* Returns the bytes that it covers, if it is sound. */
static inline uint64_t put_layout(struct bytes *bytes) {
    uint64_t total = number();
    uint32_t ndim = byte() % 4, starts = byte() % 4;
    PUT(bytes, uint64_t, total);
    PUT(bytes, uint32_t, about(ndim));
    PUT(bytes, uint32_t, about(starts));
    for (uint32_t axis = 0; axis < ndim; axis++) {
        uint64_t count = number();
        PUT(bytes, uint64_t, count);
        PUT(bytes, uint64_t, number());
        total *= count;
    }
    for (uint32_t start = 0; start < starts; start++) PUT(bytes, uint64_t, number());
    return total * (starts ? starts : 1);
}

/* For a service of the daemon's, which takes the endpoint over. */
struct service {
    const char *private_data;
    void (*start)(skiff_listener *, skiff_endpoint *);
};

static inline void put_message(const struct bytes *message) {
    PUT(&stream, struct frame, FRAGMENT, .offset = message->size, .length = message->size);
    put(&stream, message->data, message->size);
}

/* Three windows, of which the peer may do anything to the first, read the second, and write the
 * third. Each is an allocation of its own, so that the sanitizer sees an overrun. */
enum { WINDOWS = 3, WINDOW_SIZE = 512, WINDOW_SPACING = 1024 };

static uint64_t secret; /* new for each input, so that the fuzzer cannot learn to send it */
static skiff_window *windows[WINDOWS];
static char *memories[WINDOWS];

static inline uint64_t somewhere(void) { return byte() % WINDOWS * WINDOW_SPACING + number(); }

static inline void open_windows(void) {
    for (int at = 0; at < WINDOWS; at++) {
        memories[at] = calloc(1, WINDOW_SIZE);
        skiff_window_spec spec = SKIFF_INIT(skiff_window_spec, .flags = SKIFF_FIXED_OFFSET,
                                            .offset = at * WINDOW_SPACING, .memory = memories[at],
                                            .length = WINDOW_SIZE, .access = at ? at : 3);
        MUST(skiff_register(endpoint, &spec, &windows[at]) == 0);
    }
    secret = secret * 6364136223846793005 + 1442695040888963407;
    for (int at = 0; at < WINDOW_SIZE; at += sizeof secret) memcpy(memories[2] + at, &secret, 8);
}

static inline void close_endpoint(void) {
    size_t size;
    skiff_fuzz_end(endpoint);
    const char *sent = skiff_fuzz_sent(&size);
    MUST(!memmem(sent, size, &secret, sizeof secret));
    for (int at = 0; at < WINDOW_SIZE; at++) MUST(memories[1][at] == 0);
    for (int at = 0; at < WINDOWS; at++) skiff_window_close(windows[at]), free(memories[at]);
    skiff_close(endpoint);
}
