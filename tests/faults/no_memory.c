/* Fails each of Skiff's allocations in turn, in a whole exchange between two of its endpoints. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <skiff.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 50000 };

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

static atomic_int countdown;

static int must_fail(void *caller) {
    struct dl_find_object library;
    if (countdown <= 0 || _dl_find_object(caller, &library) < 0 ||
        !strstr(library.dlfo_link_map->l_name, "/libskiff"))
        return 0;
    return --countdown == 0 && (errno = ENOMEM);
}

#define UNLESS_FAILED(call) (must_fail(__builtin_return_address(0)) ? NULL : (call))
void *malloc(size_t size) { return UNLESS_FAILED(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return UNLESS_FAILED(__libc_calloc(count, size)); }
void *realloc(void *old, size_t size) { return UNLESS_FAILED(__libc_realloc(old, size)); }
char *strdup(const char *text) {
    return UNLESS_FAILED(strcpy(__libc_malloc(strlen(text) + 1), text));
}

static int run(skiff_endpoint *peer, skiff_transfer transfer) {
    transfer.size = sizeof transfer;
    return skiff_run(peer, &transfer, 20);
}

static int use(skiff_endpoint *client, skiff_endpoint *server, int64_t *grid) {
    static int64_t ones[COUNT], seen[COUNT / 2];
    skiff_remote_info info = {.size = sizeof info};
    skiff_layout evens = SKIFF_INIT(skiff_layout, .ndim = 1, .block = 8,
                                    .counts = &(uint64_t){COUNT / 2}, .strides = &(int64_t){16});
    for (int at = 0; at < COUNT; at++) ones[at] = 1, grid[at] = at;
    int result = skiff_remote_find(client, "grid", 20, &info);
    skiff_transfer sum = {.kind = SKIFF_WRITE,
                          .op = SKIFF_SUM,
                          .type = SKIFF_INT64,
                          .local = ones,
                          .offset = info.offset,
                          .length = sizeof ones};
    skiff_transfer read = {.kind = SKIFF_READ,
                           .local = seen,
                           .remote_layout = &evens,
                           .offset = info.offset,
                           .length = sizeof seen};
    result = result ?: run(client, sum) ?: run(client, read);
    for (int at = 0; result == 0 && at < COUNT / 2; at++)
        if (seen[at] != 2 * at + 1) exit(fprintf(stderr, "wrong data was reported complete\n"));
    sum.kind = SKIFF_SEND, sum.op = sum.type = 0, sum.length = read.length = 1000;
    read.kind = SKIFF_RECV, read.remote_layout = NULL;
    return result ?: run(client, sum) ?: run(server, read);
}

static int exchange(const skiff_settings *settings) {
    static int64_t grid[COUNT];
    skiff_options options = SKIFF_INIT(skiff_options, .settings = settings);
    skiff_window_spec spec = SKIFF_INIT(skiff_window_spec, .memory = grid, .length = sizeof grid,
                                        .access = SKIFF_READABLE | SKIFF_WRITABLE, .name = "grid");
    skiff_listener *listener = NULL;
    skiff_window *window = NULL;
    skiff_endpoint *client = NULL, *server = NULL;
    int result = skiff_listen("127.0.0.1:0", &options, &listener)
                     ?: skiff_listener_register(listener, &spec, &window)
                     ?: skiff_connect(skiff_listener_address(listener), &options, 20, &client);
    /* An endpoint that has failed already is not there to accept. */
    if (result == 0)
        result = skiff_accept(listener, 0, &server) ? -ECONNRESET : use(client, server, grid);
    skiff_close(client), skiff_close(server), skiff_window_close(window);
    skiff_listener_close(listener);
    return result;
}

int main(void) {
    skiff_settings *settings;
    skiff_resources held = {.size = sizeof held}, none = held;
    int turn = 0, failures = 0;
    skiff_settings_load(&settings);
    /* A client learns only by this that the listener had no memory for its link's socket. */
    skiff_settings_set(settings, "peer_timeout", "2");
    do {
        countdown = ++turn;
        int result = exchange(settings);
        for (int waited = 0; skiff_live_resources(&held), memcmp(&held, &none, sizeof held);
             usleep(200))
            if (++waited > 100000)
                return fprintf(stderr, "allocation %d: something is held\n", turn);
        if (result == -ETIMEDOUT || (result < 0 && countdown > 0))
            return fprintf(stderr, "allocation %d: %s\n", turn, skiff_last_error());
        failures += result < 0;
    } while (countdown <= 0);
    printf("%d\n", failures);
    return 0;
}
