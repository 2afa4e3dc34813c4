/* Adds one to every row of the table of serve_table.py, from a poll() loop.
 *
 *   export PKG_CONFIG_PATH="$(skiff prefix)/lib/pkgconfig"
 *   cc event_loop.c $(pkg-config --cflags --libs skiff) -o event_loop
 *   ./event_loop ADDRESS
 */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <skiff.h>

enum { BATCH = 64 };

static int check(int result) {
    if (result < 0) {
        fprintf(stderr, "event_loop: %s\n", skiff_last_error());
        exit(1);
    }
    return result;
}

/* Posts rows from `next` until the queue is full, and returns the first row not yet posted. */
static uint64_t post_rows(skiff_endpoint *peer, const skiff_remote_info *table, double *update,
                          uint64_t next) {
    uint64_t row_length = table->shape[1] * sizeof *update;
    for (; next < table->shape[0]; next++) {
        skiff_transfer add = SKIFF_INIT(
            skiff_transfer, .kind = SKIFF_WRITE, .op = SKIFF_SUM, .type = SKIFF_FLOAT64,
            .offset = table->offset + next * row_length, .length = row_length, .local = update,
            .cookie = (void *)(uintptr_t)next);
        int result = skiff_post(peer, &add, NULL);
        if (result == -EAGAIN) break;
        check(result);
    }
    return next;
}

/* Returns how many rows have completed since the last call. */
static int collect(skiff_endpoint *peer) {
    skiff_completion completions[BATCH];
    int count = check(skiff_poll(peer, completions, BATCH, 0));
    for (int i = 0; i < count; i++) {
        if (completions[i].result < 0) {
            fprintf(stderr, "event_loop: row %zu: %s\n", (size_t)completions[i].cookie,
                    strerror(-completions[i].result));
            exit(1);
        }
    }
    return count;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: event_loop ADDRESS\n", stderr);
        return 2;
    }
    skiff_endpoint *peer;
    skiff_endpoint_info link = SKIFF_INIT(skiff_endpoint_info);
    skiff_remote_info table = SKIFF_INIT(skiff_remote_info);
    check(skiff_connect(argv[1], NULL, 10, &peer));
    check(skiff_describe(peer, &link));
    check(skiff_remote_find(peer, "table", 10, &table));

    double update[table.shape[1]];
    for (uint64_t i = 0; i < table.shape[1]; i++) update[i] = 1;

    /* A real program would watch its other descriptors here too. */
    struct pollfd watched = {.fd = check(skiff_descriptor(peer)), .events = POLLIN};
    uint64_t posted = 0, completed = 0;
    while (completed < table.shape[0]) {
        posted = post_rows(peer, &table, update, posted);
        if (poll(&watched, 1, -1) > 0) completed += collect(peer);
    }
    printf("over %s: %zu rows landed\n", link.transport, (size_t)completed);

    const char *report = "added one";
    check(skiff_send(peer, report, strlen(report), SKIFF_FOREVER));
    return check(skiff_close(peer));
}
