/* Requests with strides and scattered blocks. */
#include "peer.h"

static void set_up(void) { listen_with((const char *[]){NULL}); }

static void try_input(void) {
    arrive();
    open_windows();
    for (; goes_on(); deliver()) {
        struct frame frame = {1 + byte() % SKIFF_SIGNAL, byte() & byte() & ~CALL};
        frame.op = byte() % 5, frame.type = byte() % 13, frame.offset = somewhere();
        frame.length = about(put_pattern(&extra));
        frame.value = number();
        put_frame(frame);
        if (frame.kind == SKIFF_WRITE) put_payload(&stream, frame.length % 200000);
    }
    leave();
    expect_nothing_held();
}
