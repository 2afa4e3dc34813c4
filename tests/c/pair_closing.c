/* A close returns 0 only once the memory has been released. */
#include "pair.h"

enum { LENGTH = 64 };

static char memory[2][LENGTH];
static int released;

static void count_release(void *context) {
    (void)context;
    __atomic_add_fetch(&released, 1, __ATOMIC_SEQ_CST);
}

static int releases(void) { return __atomic_load_n(&released, __ATOMIC_SEQ_CST); }

static skiff_window *open_window(skiff_endpoint *peer, char *bytes) {
    skiff_window *window;
    OK(skiff_register(peer,
                      &SKIFF_INIT(skiff_window_spec, .memory = bytes, .length = LENGTH,
                                  .access = READ_WRITE, .release = count_release),
                      &window));
    return window;
}

static void owner(skiff_endpoint *peer) { (void)peer; }

static void client(skiff_endpoint *peer) {
    skiff_window *first = open_window(peer, memory[0]), *second = open_window(peer, memory[1]);
    OK(RUN(peer, .kind = SKIFF_FENCE, .flags = SKIFF_ROUND_TRIP));
    freeze_owner();

    EXPECT(skiff_window_withdraw(first, 0.01), -ETIMEDOUT);
    EXPECT(skiff_window_close(first), -ETIMEDOUT);
    EXPECT(releases(), 0);

    /* A peer without direct access to the window loses it at the timeout. */
    int result = skiff_window_shutdown(second, 0.01);
    EXPECT(result, releases() ? 0 : -ETIMEDOUT);
    if (strcmp(getenv("SKIFF_TRANSPORT"), "tcp") == 0) OK(result);
    if (strcmp(getenv("SKIFF_TRANSPORT"), "shm") == 0) {
        EXPECT(result, -ETIMEDOUT);
        EXPECT(skiff_shutdown(peer, 0.01), -ETIMEDOUT);
        EXPECT(skiff_shutdown(peer, 0.01), -ETIMEDOUT);
    }

    thaw_owner();
    OK(skiff_shutdown(peer, TIMEOUT));
    EXPECT(releases(), 2);
    OK(skiff_window_close(second));
}
