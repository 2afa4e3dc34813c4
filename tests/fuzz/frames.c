/* Any frame at all, while our own transfers and messages are under way. */
#include "peer.h"

enum { MOST_POSTED = 16, THEIRS = 64 };

static skiff_request *requests[MOST_POSTED];
static char *buffers[MOST_POSTED];
static int posted;

static void set_up(void) { listen_with((const char *[]){"message_buffer", "8192", NULL}); }

static void announce_a_window(void) {
    PUT(&extra, struct announcement, 3, 1, 1, 1, 1, 0);
    PUT(&extra, uint64_t, 1 << 20);
    put(&extra, NULL, 2);
    PUT(&stream, struct frame, ANNOUNCE, .extra = extra.size, .offset = THEIRS, .length = 1 << 20);
    put(&stream, extra.data, extra.size);
    extra.size = 0;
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

static void give_up(int which) {
    skiff_request_free(requests[which]);
    free(buffers[which]);
    requests[which] = NULL, buffers[which] = NULL;
}

static void send_frame(void) {
    struct frame frame = {byte() & 1 ? 1 + byte() % SKIFF_DEALLOCATE : about(ANSWER + byte() % 13)};
    frame.flags = byte() & byte(), frame.op = about(byte() % 5), frame.type = about(byte() % 13);
    frame.offset = frame.kind == ANSWER || frame.kind == FRAGMENT ? number() : somewhere();
    frame.length = number(), frame.value = number();
    put_input(&extra, byte() & 1 ? 0 : byte());
    put_frame(frame);
    if (frame.kind == SKIFF_WRITE || frame.kind == ANSWER || frame.kind == FRAGMENT)
        put_payload(&stream, about(frame.length) % 30000);
}

static void try_input(void) {
    char received[100];
    arrive();
    open_windows();
    announce_a_window();
    for (posted = 0; goes_on(); deliver()) {
        unsigned deed = byte() % 8;
        if (deed < 4) send_frame();
        else if (deed < 6 && posted < MOST_POSTED) post();
        else if (deed == 6 && posted) give_up(byte() % posted);
        else if (byte() & 1) skiff_window_withdraw(windows[byte() % WINDOWS], 0);
        else skiff_stream_recv(endpoint, received, byte() % sizeof received, 0);
    }
    leave();
    while (posted) give_up(--posted);
    expect_nothing_held();
}
