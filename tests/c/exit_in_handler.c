/* Posts from an exit handler that was registered before connecting, or from a destructor. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>

#include "check.h"

enum { COUNT = 30, ELEMENTS = 1 << 14, LOAD_CRYPTO_STRINGS = 2 };

static int64_t ones[ELEMENTS];
static char messages[COUNT][4096];
static skiff_endpoint *peer;
static skiff_remote_info grid = {.size = sizeof grid};
static const char *who;

static void *post_half(void *first) {
    for (int i = (intptr_t)first; i < (intptr_t)first + COUNT / 2; i++) {
        memset(messages[i], i, sizeof messages[i]);
        if (skiff_post(peer,
                       &SKIFF_INIT(skiff_transfer, .kind = SKIFF_WRITE, .op = SKIFF_SUM,
                                   .type = SKIFF_INT64, .flags = SKIFF_SILENT,
                                   .offset = grid.offset, .local = ones, .length = sizeof ones),
                       NULL) ||
            skiff_post(peer,
                       &SKIFF_INIT(skiff_transfer, .kind = SKIFF_SEND, .local = messages[i],
                                   .length = sizeof messages[i]),
                       NULL)) {
            puts(skiff_last_error());
            break;
        }
    }
    return NULL;
}

static void handler(void) { post_half((void *)0); }

static void older_handler(void) {
    pthread_t thread;
    if (strcmp(who, "thread") == 0) {
        OK(pthread_create(&thread, NULL, post_half, (void *)(COUNT / 2)));
        OK(pthread_join(thread, NULL));
    } else if (strcmp(who, "destructor") != 0) {
        post_half((void *)(COUNT / 2));
    }
}

__attribute__((destructor)) static void destructor(void) {
    if (strcmp(who, "destructor") == 0) post_half((void *)(COUNT / 2));
}

int main(int argc, char **argv) {
    EXPECT(argc, 3);
    who = argv[1];
    atexit(older_handler);
    atexit(handler);
    if (strcmp(who, "openssl") == 0) { /* which then frees itself before those two run */
        int (*start)(uint64_t, void *) = dlsym(RTLD_DEFAULT, "OPENSSL_init_crypto");
        CHECK(start(LOAD_CRYPTO_STRINGS, NULL));
    }
    OK(skiff_connect(argv[2], NULL, TIMEOUT, &peer));
    OK(skiff_remote_find(peer, "grid", TIMEOUT, &grid));
    OK(skiff_send(peer, "first", 5, TIMEOUT));
    for (int i = 0; i < ELEMENTS; i++) ones[i] = 1;
    return 0;
}
