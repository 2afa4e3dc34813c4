/* The messages between offload.c and card.c. Data never travels in them: it goes by RMA. */
#ifndef PROTOCOL_H
#define PROTOCOL_H

#include <scif.h>
#include <stdbool.h>

enum { PAGE = 4096, MAX_NAME = 32, MAX_ARGUMENTS = 4 };

/* When a function ends, the card stores FINISHED plus its errno at this offset on the host. */
enum { COMPLETION_OFFSET = 0, FINISHED = 1 << 16 };

/* The response to ALLOCATE or FREE is an int64_t: an offset, 0, or a negative errno. */
enum request_kind { ALLOCATE, FREE, RUN };

struct request {
    uint32_t kind;
    uint32_t buffer_count;
    uint64_t size;
    int64_t buffers[MAX_ARGUMENTS]; /* a buffer is named by the offset of its window */
    double scalar;
    char function[MAX_NAME];
};

/* SCIF gives a short count, and no error, when the peer disconnects partway. */
static inline bool is_complete(int count, int length) {
    if (count >= 0 && count < length) errno = ECONNRESET;
    return count == length;
}

static inline bool send_all(scif_epd_t epd, void *data, int length) {
    return is_complete(scif_send(epd, data, length, SCIF_SEND_BLOCK), length);
}

static inline bool receive_all(scif_epd_t epd, void *data, int length) {
    return is_complete(scif_recv(epd, data, length, SCIF_RECV_BLOCK), length);
}

#endif
