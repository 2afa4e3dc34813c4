/* Requests with strides, scattered blocks and segments. */
#include "peer.h"

static void set_up(void) { listen_with((const char *[]){NULL}); }

static uint64_t put_segments(uint64_t offset) {
    enum { VECTORED = 0x7fffffff };
    uint32_t count = 1 + byte() % 4;
    uint64_t end = 0;
    PUT(&ext, uint64_t, number());
    PUT(&ext, uint32_t, VECTORED);
    PUT(&ext, uint32_t, about(count));
    while (count--) {
        PUT(&ext, uint64_t, somewhere() - offset);
        PUT(&ext, uint64_t, end = about(end + 1 + byte()));
    }
    return end;
}

static void try_input(void) {
    open_endpoint();
    open_windows();
    for (; goes_on(); deliver()) {
        struct frame frame = {1 + byte() % SKIFF_SIGNAL, byte() & byte() & ~CALL};
        frame.op = byte() % 5, frame.type = byte() % 15, frame.offset = somewhere();
        frame.length = about(byte() % 3 ? put_layout(&ext) : put_segments(frame.offset));
        frame.value = number();
        put_frame(frame);
        if (frame.kind == SKIFF_WRITE) put_payload(&stream, frame.length % 200000);
    }
    close_endpoint();
    expect_nothing_held();
}
