/* In these cases the `host` of a PAIR is the gateway's client. The other side is the card. */
#include "../harness.h"

#include "first_child.h"

#define LINE 64

static inline void signal_peer(scif_epd_t epd, off_t offset, uint64_t value) {
    const int flags = SCIF_FENCE_INIT_SELF | SCIF_SIGNAL_REMOTE;
    CHECK(scif_fence_signal(epd, 0, 0, offset, value, flags) == 0);
}

static inline void send_token(scif_epd_t epd) { send_byte(epd, 0); }
static inline void await_token(scif_epd_t epd) { recv_byte(epd); }

/* Unlike barrier(), this exchanges the changed bytes of windows. */
static inline void swap_tokens(scif_epd_t epd) {
    send_token(epd);
    await_token(epd);
}

static inline void send_address(scif_epd_t epd, struct scif_portID address) {
    CHECK(scif_send(epd, &address, sizeof address, SCIF_SEND_BLOCK) == sizeof address);
}

static inline struct scif_portID received_address(scif_epd_t epd) {
    struct scif_portID address;
    CHECK(scif_recv(epd, &address, sizeof address, SCIF_RECV_BLOCK) == sizeof address);
    return address;
}
