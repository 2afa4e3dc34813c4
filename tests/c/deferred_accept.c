/* A deferred listener holds exactly `backlog` clients, which connect only when accepted. */
#include "check.h"

enum { BACKLOG = 3 };

static skiff_endpoint *clients[BACKLOG + 1];

static int count_with_result(int result) {
    int count = 0;
    for (int i = 0; i <= BACKLOG; i++) count += skiff_connect_wait(clients[i], 0) == result;
    return count;
}

static void expect_private_data(skiff_endpoint *peer, const char *greeting) {
    skiff_endpoint_info info = {.size = sizeof info};
    OK(skiff_describe(peer, &info));
    EXPECT(info.greeting_length, strlen(greeting));
    OK(memcmp(info.greeting, greeting, info.greeting_length));
}

int main(void) {
    skiff_listener *listener;
    skiff_endpoint *accepted, *late;
    OK(skiff_listen("127.0.0.1:0",
                    &SKIFF_INIT(skiff_options, .flags = SKIFF_DEFER_ACCEPT, .backlog = BACKLOG,
                                .greeting = "host", .greeting_length = 4),
                    &listener));
    const char *address = skiff_listener_address(listener);
    skiff_options options = SKIFF_INIT(skiff_options, .greeting = "guest", .greeting_length = 5);
    EXPECT(skiff_accept(listener, 0, &accepted), -ETIMEDOUT);

    for (int i = 0; i <= BACKLOG; i++) OK(skiff_connect_start(address, &options, &clients[i]));
    EVENTUALLY(count_with_result(-ECONNREFUSED) == 1);
    EXPECT(skiff_connect(address, NULL, TIMEOUT, &late), -ECONNREFUSED);
    EXPECT(count_with_result(-ETIMEDOUT), BACKLOG);

    OK(skiff_accept(listener, TIMEOUT, &accepted));
    expect_private_data(accepted, "guest");
    EVENTUALLY(count_with_result(0) == 1);
    for (int i = 0; i <= BACKLOG; i++) {
        int result = skiff_connect_wait(clients[i], 0);
        if (result == 0) expect_private_data(clients[i], "host");
        if (result == -ETIMEDOUT) EXPECT(skiff_send(clients[i], "x", 1, 0), -ENOTCONN);
    }
    EXPECT(skiff_connect(address, NULL, 0.2, &late), -ETIMEDOUT); /* the backlog has space */

    skiff_listener_close(listener);
    EVENTUALLY(count_with_result(-ECONNREFUSED) == BACKLOG);
    OK(skiff_send(accepted, "x", 1, TIMEOUT));

    OK(skiff_close(accepted));
    for (int i = 0; i <= BACKLOG; i++) OK(skiff_close(clients[i]));
    EVENTUALLY(has_no_leaks());
    return 0;
}
