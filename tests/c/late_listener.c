/* SKIFF_WAIT_FOR_LISTENER, and what the listener then counts. */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

static skiff_listener *listener;

static void *listen_late(void *address) {
    usleep(100000);
    OK(skiff_listen(address, NULL, &listener));
    return NULL;
}

int main(int count, char **arguments) {
    skiff_options waiting = SKIFF_INIT(skiff_options, .flags = SKIFF_WAIT_FOR_LISTENER);
    skiff_listener_counters counters = {.size = sizeof counters};
    skiff_endpoint *peer;
    pthread_t thread;
    EXPECT(count, 2);
    char *address = arguments[1];
    EXPECT(skiff_connect(address, NULL, TIMEOUT, &peer), -ECONNREFUSED);
    EXPECT(skiff_connect_start(address, &waiting, &peer), -EINVAL);
    EXPECT(skiff_connect(address, &waiting, 0.1, &peer), -ETIMEDOUT);
    EXPECT(strstr(skiff_last_error(), "no socket at that path") != NULL, 1);

    OK(pthread_create(&thread, NULL, listen_late, address));
    OK(skiff_connect(address, &waiting, SKIFF_FOREVER, &peer));
    OK(pthread_join(thread, NULL));
    OK(skiff_listener_stats(listener, NULL, &counters));
    EXPECT(counters.total_peers, 1);

    OK(skiff_close(peer));
    OK(skiff_listener_close(listener));
    EVENTUALLY(has_no_leaks());
    return 0;
}
