/* Runs one kernel, in a program that ignores SIGCHLD and so never learns how the compiler ended. */
#include "computing.h"

static void owner(skiff_endpoint *peer) {
    signal(SIGCHLD, SIG_IGN);
    register_window(peer, 0, 8 * sizeof(float), READ_WRITE);
    announce_windows(peer);
}

static void client(skiff_endpoint *peer) {
    skiff_kernel *kernel = portable_kernel("float* x", getenv("TEST_BODY"));
    barrier();
    if (RUN(peer, .kind = SKIFF_LAUNCH,
            .call = CALL(.kernel = kernel, .count = {8}, ARGUMENTS({.offset = 0}))) < 0)
        puts(skiff_last_error());
    else
        CHECK(window_is_linear(peer, 0, 8, 1, 0));
    skiff_kernel_free(kernel);
}
