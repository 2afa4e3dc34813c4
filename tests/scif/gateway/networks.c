/* Cases for the three networks of test_networks.py. */
#include "helpers.h"

#include <arpa/inet.h>

PAIR(only_the_gateway_reaches_the_card) {
    struct scif_portID address;
    if (host) {
        address = received_address(epd);
        struct sockaddr_in card = {.sin_family = AF_INET, .sin_port = htons(address.port)};
        CHECK(inet_pton(AF_INET, getenv("TEST_CARD_HOST"), &card.sin_addr) == 1);
        FAILS(connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&card, sizeof card), ENETUNREACH);
        CHECK(scif_connect(scif_open(), &address) > 0);
    } else {
        scif_epd_t listener = listening(1, &address);
        send_address(epd, address);
        accepted(listener);
    }
    barrier();
}

static long counter(const char *path) {
    long value;
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%ld", &value) == 1 && fclose(file) == 0);
    return value;
}

/* Both ways, on the client's veth. */
static long bytes_carried(void) {
    return counter("/sys/class/net/wire/statistics/rx_bytes") +
           counter("/sys/class/net/wire/statistics/tx_bytes");
}

PAIR(only_changed_bytes_cross_the_network) {
    const long size = 16 * MIB;
    char *memory = fill(pages(size), size, 1), byte = 0;
    long before = host ? bytes_carried() : 0;
    window(epd, memory, host ? size : PAGE, 0, READ_WRITE);
    CHECK(!host || bytes_carried() - before >= size);
    barrier();

    before = host ? bytes_carried() : 0;
    for (long at = 0; at < size; at += MIB) {
        if (host) memory[at] = 0;
        else CHECK(scif_vwriteto(epd, &byte, 1, at + MIB / 2, SCIF_RMA_SYNC) == 0);
        swap_tokens(epd);
        if (!host) CHECK(scif_vreadfrom(epd, &byte, 1, at, SCIF_RMA_SYNC) == 0 && byte == 0);
        CHECK(!host || memory[at + MIB / 2] == 0);
    }
    usleep(100000); /* for the timer */
    CHECK(!host || bytes_carried() - before < size / 100);
    barrier();
}
