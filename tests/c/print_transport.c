/* Connects to ADDRESS, with TRANSPORT if given, and prints the transport used or the error. */
#include "check.h"

int main(int argc, char **argv) {
    skiff_settings *settings = NULL;
    skiff_endpoint *peer;
    skiff_endpoint_info info = {.size = sizeof info};
    if (argc > 2) {
        OK(skiff_settings_load(&settings));
        OK(skiff_settings_set(settings, "transport", argv[2]));
    }
    if (skiff_connect(argv[1], &SKIFF_INIT(skiff_options, .settings = settings), TIMEOUT, &peer)) {
        puts(skiff_last_error());
        return 2;
    }
    if (settings) skiff_settings_free(settings);
    OK(skiff_describe(peer, &info));
    puts(info.transport);
    return skiff_close(peer);
}
