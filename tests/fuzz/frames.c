/* Any frame at all, while our own transfers and messages are under way. */
#include "peer.h"

enum { MAX_POSTED = 16, THEIRS = 64 };

static skiff_request *requests[MAX_POSTED];
static char *buffers[MAX_POSTED];
static int posted;

static void set_up(void) { listen_with((const char *[]){"message_buffer", "8192", NULL}); }

static void announce_a_window(void) {
    PUT(&ext, struct announcement, 3, 1, 1, 1, 1, 0, 0);
    PUT(&ext, uint64_t, 1 << 20);
    PUT(&ext, uint64_t, 1);
    put(&ext, NULL, 2);
    PUT(&stream, struct frame, ANNOUNCE, .ext = ext.size, .offset = THEIRS, .length = 1 << 20);
    put(&stream, ext.data, ext.size);
    ext.size = 0;
    deliver();
}

static void post(void) {
    unsigned kind = 1 + byte() % SKIFF_RECV;
    bool is_sized = kind <= SKIFF_READ || kind >= SKIFF_SEND;
    uint64_t length = is_sized ? number() % 20000 : 8;
    buffers[posted] = calloc(1, length);
    skiff_transfer transfer = SKIFF_INIT(skiff_transfer, .kind = kind, .offset = THEIRS,
                                         .local = buffers[posted], .length = length);
    if (SKIFF_REDUCE <= kind && kind <= SKIFF_COMPARE_SWAP) transfer.type = SKIFF_INT64;
    if (kind == SKIFF_REDUCE) transfer.op = SKIFF_SUM;
    skiff_post(endpoint, &transfer, &requests[posted++]);
}

static void cancel(int which) {
    skiff_request_free(requests[which]);
    free(buffers[which]);
    requests[which] = NULL, buffers[which] = NULL;
}

static void send_frame(void) {
    struct frame frame = {byte() & 1 ? 1 + byte() % SKIFF_DEALLOCATE
                                     : about(RESPONSE + byte() % (FRAME_KINDS - RESPONSE))};
    frame.flags = byte() & byte(), frame.op = about(byte() % 5), frame.type = about(byte() % 15);
    frame.offset = frame.kind == RESPONSE || frame.kind == FRAGMENT ? number() : somewhere();
    frame.length = number(), frame.value = number();
    put_input(&ext, byte() & 1 ? 0 : byte());
    put_frame(frame);
    if (frame.kind == SKIFF_WRITE || frame.kind == RESPONSE || frame.kind == FRAGMENT)
        put_payload(&stream, about(frame.length) % 30000);
}

static void try_input(void) {
    char received[100];
    open_endpoint();
    open_windows();
    announce_a_window();
    for (posted = 0; goes_on(); deliver()) {
        unsigned action = byte() % 8;
        if (action < 4) send_frame();
        else if (action < 6 && posted < MAX_POSTED) post();
        else if (action == 6 && posted) cancel(byte() % posted);
        else if (byte() & 1) skiff_window_withdraw(windows[byte() % WINDOWS], 0);
        else skiff_stream_recv(endpoint, received, byte() % sizeof received, 0);
    }
    close_endpoint();
    while (posted) cancel(--posted);
    expect_nothing_held();
}
