/* Holds a request that has failed at exit, unless an exit handler waits for it or frees it. */
#include "check.h"

static skiff_request *request;
static const char *ending;

static void handler(void) {
    if (strcmp(ending, "wait") == 0) CHECK(skiff_request_wait(request, 0) < 0);
    if (strcmp(ending, "free") == 0) skiff_request_free(request);
}

int main(int argc, char **argv) {
    static char message[1 << 20];
    skiff_listener *listener;
    skiff_endpoint *peer, *accepted;
    EXPECT(argc, 2);
    ending = argv[1];
    atexit(handler);
    setenv("SKIFF_MESSAGE_BUFFER", "8192", 1);
    OK(skiff_listen("127.0.0.1:0", NULL, &listener));
    OK(skiff_connect(skiff_listener_address(listener), NULL, TIMEOUT, &peer));
    OK(skiff_accept(listener, TIMEOUT, &accepted));
    OK(skiff_post(
        peer,
        &SKIFF_INIT(skiff_transfer, .kind = SKIFF_SEND, .local = message, .length = sizeof message),
        &request));
    OK(skiff_close(accepted));
    EVENTUALLY(skiff_request_done(request));
    return 0;
}
