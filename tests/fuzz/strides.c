/* Requests with strides and scattered blocks. */
#include "peer.h"

static void set_up(void) { listen_with((const char *[]){NULL}); }

static void try_input(void) {
    open_endpoint();
    open_windows();
    for (; goes_on(); deliver()) {
        struct frame frame = {1 + byte() % SKIFF_SIGNAL, byte() & byte() & ~CALL};
        frame.op = byte() % 5, frame.type = byte() % 13, frame.offset = somewhere();
        frame.length = about(put_layout(&ext));
        frame.value = number();
        put_frame(frame);
        if (frame.kind == SKIFF_WRITE) put_payload(&stream, frame.length % 200000);
    }
    close_endpoint();
    expect_nothing_held();
}
