/* Posts writes and reads to the window "grid" until its peer is lost. Any wrong byte is a failure.
 */
#include <skiff.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int work(skiff_endpoint *peer, const skiff_remote_info *grid, int turn) {
    static char *out, *in;
    size_t length = 1 + rand() % (grid->length >> rand() % 16);
    skiff_completion done[2];
    out = memset(realloc(out, length), turn, length), in = realloc(in, length);
    skiff_transfer transfer = SKIFF_INIT(skiff_transfer, .kind = SKIFF_WRITE, .local = out,
                                         .offset = grid->offset, .length = length);
    int result = skiff_post(peer, &transfer, NULL);
    transfer.kind = SKIFF_READ, transfer.local = in;
    result = result ?: skiff_post(peer, &transfer, NULL);
    for (int count = 0; result >= 0 && count < 2; count += result)
        result = skiff_poll(peer, done + count, 2 - count, SKIFF_FOREVER);
    if (result < 0 || done[0].result < 0 || done[1].result < 0) return -1;
    if (memcmp(out, in, length)) exit(1);
    return skiff_run(peer, &SKIFF_INIT(skiff_transfer, .kind = SKIFF_FENCE_PEER), SKIFF_FOREVER);
}

int main(int argc, char **argv) {
    skiff_endpoint *peer;
    skiff_remote_info grid = {.size = sizeof grid};
    skiff_resources held = {.size = sizeof held};
    if (argc < 2 || skiff_connect(argv[1], NULL, SKIFF_FOREVER, &peer) < 0 ||
        skiff_remote_find(peer, "grid", SKIFF_FOREVER, &grid) < 0)
        return fprintf(stderr, "%s\n", skiff_last_error());
    puts("ready"), fflush(stdout);
    for (int turn = 0; work(peer, &grid, turn) == 0; turn++) continue;
    skiff_close(peer);
    do skiff_live_resources(&held);
    while (held.remote_windows || held.requests);
    return 0;
}
