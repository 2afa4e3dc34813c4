/* The peer's table of windows, as we look things up in it and post transfers by it. */
#include "peer.h"

static void set_up(void) { listen_with((const char *[]){NULL}); }

static void announce(void) {
    static struct bytes texts;
    uint32_t ndim = byte() % 4, itemsize = about(1 << byte() % 4);
    uint64_t shape[4], strides[4], length = itemsize;
    for (uint32_t axis = 0; axis < ndim; axis++) {
        strides[axis] = about(length);
        length *= shape[axis] = number();
    }
    texts.size = 0;
    PUT_TEXT(&texts, "", "a", "b");
    uint32_t name_size = texts.size;
    PUT_TEXT(&texts, "", "int64", "float32", "bool");
    struct announcement header = {byte(), itemsize, about(ndim), about(name_size)};
    header.dtype_size = about(texts.size - name_size), header.device = about(0);
    put(&ext, &header, sizeof header);
    put(&ext, shape, ndim * sizeof *shape);
    put(&ext, strides, ndim * sizeof *strides);
    put(&ext, texts.data, texts.size);
    put_input(&ext, rarely() ? number() % 5000 : 0);
    struct frame frame = {ANNOUNCE, byte() & byte(), .offset = somewhere()};
    frame.length = about(length);
    put_frame(frame);
}

static void use_a_window(void) {
    static char local[64];
    skiff_remote_info info = {sizeof info};
    uint64_t length;
    uint32_t access;
    skiff_remote_span(endpoint, somewhere(), &length, &access);
    skiff_remote_find(endpoint, byte() & 1 ? "a" : "b", 1e-9, &info);
    if (skiff_remote_at(endpoint, byte() % 8, &info) < 0) return;
    MUST(strnlen(info.name, sizeof info.name) < sizeof info.name && info.ndim <= SKIFF_MAX_DIMS);
    skiff_transfer transfer = SKIFF_INIT(skiff_transfer, .local = local, .flags = SKIFF_SILENT);
    transfer.kind = 1 + byte() % SKIFF_SIGNAL, transfer.window = about(info.id);
    transfer.offset = info.offset + number(), transfer.length = byte() % sizeof local;
    transfer.op = byte() % 2, transfer.type = byte() % 15;
    skiff_post(endpoint, &transfer, NULL);
}

static void try_input(void) {
    open_endpoint();
    open_windows();
    for (; goes_on(); deliver()) {
        unsigned action = byte() % 8;
        struct frame frame = {PICK(DEREGISTER, DEREGISTER, RELEASE, NOTIFY, RESPONSE)};
        frame.offset = somewhere();
        if (action < 3) announce();
        else if (action < 5) put_frame(frame);
        else if (action < 7) use_a_window();
        else skiff_window_withdraw(windows[byte() % WINDOWS], 0);
    }
    close_endpoint();
    expect_nothing_held();
}
