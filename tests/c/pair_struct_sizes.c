/* Structs may be shorter or longer than the library's own. */
#include "pair.h"

static void owner(skiff_endpoint *peer) {
    register_window(peer, 0, 8, READ_WRITE);
    announce_windows(peer);
}

static void client(skiff_endpoint *peer) {
    uint64_t value = 42, back = 0;
    barrier();

    skiff_transfer older = SKIFF_INIT(skiff_transfer, .kind = SKIFF_WRITE, .local = &value,
                                      .length = 8);
    older.size = offsetof(skiff_transfer, local_layout);
    memset((char *)&older + older.size, 0xff, sizeof older - older.size);
    OK(skiff_run(peer, &older, TIMEOUT));

    struct {
        skiff_transfer known;
        uint64_t added[4];
    } newer = {.known = {.size = sizeof newer, .kind = SKIFF_READ, .local = &back, .length = 8}};
    OK(skiff_run(peer, &newer.known, TIMEOUT));
    EXPECT(back, 42);
    newer.known.size = 0;
    EXPECT(skiff_run(peer, &newer.known, TIMEOUT), -EINVAL);
    CHECK(strstr(skiff_last_error(), "size"));

    skiff_counters counters = {.size = offsetof(skiff_counters, reads), .reads = 777};
    OK(skiff_stats(peer, &counters));
    CHECK(counters.writes == 1 && counters.reads == 777);

    skiff_remote_info info = {.size = offsetof(skiff_remote_info, name), .name = "mine"};
    OK(skiff_remote_at(peer, 0, &info));
    CHECK(info.length == 8 && strcmp(info.name, "mine") == 0 && !info.path_name[0]);
}
