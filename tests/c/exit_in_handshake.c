/* Exits the given number of microseconds into some background handshakes. */
#include "check.h"

int main(int argc, char **argv) {
    skiff_listener *listener;
    skiff_endpoint *peer;
    EXPECT(argc, 2);
    OK(skiff_listen("127.0.0.1:0", NULL, &listener));
    for (int i = 0; i < 8; i++)
        OK(skiff_connect_start(skiff_listener_address(listener), NULL, &peer));
    usleep(atoi(argv[1]));
    return 0;
}
