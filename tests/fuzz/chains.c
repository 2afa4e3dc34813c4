/* Kernels' definitions, calls, allocations, and triggered chains. */
#include "peer.h"

struct call {
    uint16_t slot;
    uint8_t local_type, has_ipc_source;
    uint32_t arguments;
    uint64_t items[3];
    uint32_t group[3], shared;
};
struct step {
    uint32_t role, own_layout_size;
    uint64_t own_offset;
    struct frame frame;
    uint64_t is_tagged, tag;
    char address[288], workspace[96];
};
struct allocation {
    uint32_t itemsize, ndim;
    uint64_t shape[32];
    char device[32], name[256], dtype[2048];
};

static int64_t idle(void *context, void *const *arguments, uint64_t first, uint64_t count) {
    (void)context, (void)arguments, (void)first;
    return count;
}

static void set_up(void) {
    /* No code of the fuzzer's is run, since a peer that may run code needs no fault of ours. */
    listen_with((const char *[]){"allow_kernels", "true", "c_compiler", "/nonexistent/cc",
                                 "allow_allocation", "true", "memory_quota", "64KiB",
                                 "peer_timeout", "0.01", NULL});
    MUST(skiff_install("each", "float* dst, const float* src", idle, NULL) == 0);
    MUST(skiff_install("whole", "float* x, int n", idle, NULL) == 0);
}

static void define(void) {
    static struct bytes parts;
    uint32_t header[5] = {about(byte() & 1 ? SKIFF_INSTALLED : byte() % 4)};
    parts.size = 0;
    for (int part = 1; part < 5; part++) {
        size_t before = parts.size;
        if (rarely()) continue;
        if (part == 1) PUT_TEXT(&parts, "float* dst, const float* src", "float* x, int n");
        if (part == 2) PUT_TEXT(&parts, "each", "whole");
        if (part == 3) PUT_TEXT(&parts, "");
        if (part == 4) PUT_TEXT(&parts, "dst[i] = src[i];", "kernel void each(global int *x) {}");
        header[part] = about(parts.size - before);
    }
    put(&ext, header, sizeof header);
    put(&ext, parts.data, parts.size);
    put_frame((struct frame){DEFINE, .offset = about(1 + byte() % 2)});
}

/* Its header extension goes to `bytes`. */
static struct frame request(struct bytes *bytes) {
    size_t start = bytes->size;
    struct frame frame = {PICK(SKIFF_WRITE, SKIFF_READ, SKIFF_LAUNCH), byte() & (byte() | CALL)};
    frame.op = about(0), frame.type = about(SKIFF_FLOAT32), frame.offset = somewhere();
    frame.length = number();
    if (frame.flags & CALL || frame.kind == SKIFF_LAUNCH) {
        uint32_t count = byte() % 3;
        struct call call = {about(byte() % 3), about(SKIFF_FLOAT32), rarely(), about(count),
                            .items = {byte(), 1, 1}};
        call.group[0] = about(0), call.shared = about(0);
        put(bytes, &call, sizeof call);
        while (count--) PUT(bytes, uint64_t, somewhere());
    }
    if (byte() % 4 == 0) frame.length = about(put_layout(bytes));
    frame.ext = bytes->size - start;
    return frame;
}

static void install_a_chain(void) {
    static struct bytes rest, address;
    for (int at = 0, count = 1 + byte() % 4; at < count; at++) {
        struct step step = {about(at ? byte() % 3 : 1), .own_offset = somewhere()};
        step.is_tagged = byte() & 1;
        rest.size = address.size = 0;
        if (rarely()) put_layout(&rest);
        step.own_layout_size = about(rest.size);
        step.frame = request(&rest);
        if (rarely()) PUT_TEXT(&address, "127.0.0.1:9");
        memcpy(step.address, address.data, address.size);
        put(&ext, &step, sizeof step);
        put(&ext, rest.data, rest.size);
    }
    put_frame((struct frame){SKIFF_LEAVE, .offset = byte() % 4, .value = byte() % 3});
}

static void allocate(void) {
    struct allocation wanted = {about(4), about(1), {number()}, .dtype = "float32"};
    if (rarely()) wanted.device[0] = byte(), wanted.device[sizeof wanted.device - 1] = byte();
    if (rarely()) wanted.dtype[0] = byte(), wanted.dtype[sizeof wanted.dtype - 1] = byte();
    put(&ext, &wanted, about(sizeof wanted) % (sizeof wanted + 1));
    put_frame((struct frame){.kind = SKIFF_ALLOCATE});
}

static void try_input(void) {
    open_endpoint();
    open_windows();
    for (; goes_on(); deliver()) {
        unsigned action = byte() % 8;
        if (action < 2) define();
        else if (action < 4) install_a_chain();
        else if (action == 4) allocate();
        else if (action == 5) {
            struct frame frame = {
                PICK(NOTIFY, CANCEL_CHAIN, CHAIN_STATUS, SKIFF_DEALLOCATE, RESPONSE, LOCK, UNLOCK)};
            bool names_a_window = frame.kind == NOTIFY || frame.kind >= LOCK;
            frame.offset = byte() % 4 * (names_a_window ? WINDOW_SPACING : 1);
            put_frame(frame);
        } else {
            struct frame frame = request(&ext);
            put_frame(frame);
            if (frame.kind == SKIFF_WRITE) put_payload(&stream, frame.length % 30000);
        }
    }
    close_endpoint();
    expect_nothing_held();
}
