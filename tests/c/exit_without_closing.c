/* Posts more messages than the peer can buffer, and some sums, and returns without closing. */
#include "check.h"

enum { COUNT = 30, ELEMENTS = 1 << 14 };

static int64_t ones[ELEMENTS];
static char messages[COUNT][4096];

int main(int argc, char **argv) {
    skiff_endpoint *peer;
    skiff_remote_info grid = {.size = sizeof grid};
    EXPECT(argc, 2);
    OK(skiff_connect(argv[1], NULL, TIMEOUT, &peer));
    OK(skiff_remote_find(peer, "grid", TIMEOUT, &grid));
    OK(skiff_send(peer, "first", 5, TIMEOUT));
    for (int i = 0; i < ELEMENTS; i++) ones[i] = 1;
    for (int i = 0; i < COUNT; i++) {
        memset(messages[i], i, sizeof messages[i]);
        OK(skiff_post(peer,
                      &SKIFF_INIT(skiff_transfer, .kind = SKIFF_WRITE, .op = SKIFF_SUM,
                                  .type = SKIFF_INT64, .flags = SKIFF_SILENT, .offset = grid.offset,
                                  .local = ones, .length = sizeof ones),
                      NULL));
        OK(skiff_post(peer,
                      &SKIFF_INIT(skiff_transfer, .kind = SKIFF_SEND, .local = messages[i],
                                  .length = sizeof messages[i]),
                      NULL));
    }
    return 0;
}
