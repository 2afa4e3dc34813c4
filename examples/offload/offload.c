#define _DEFAULT_SOURCE
#include "offload.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "protocol.h"

enum { CONNECT_TRIES = 100, RETRY_MICROSECONDS = 50000, BUSY_POLLS = 1000 };

struct offload_card {
    scif_epd_t epd;
    _Atomic uint64_t *completion;
    bool running;
};

static int fail(int code) {
    errno = code;
    return -1;
}

static bool connect_with_retries(scif_epd_t epd, struct scif_portID address) {
    for (int tries = 1; scif_connect(epd, &address) < 0; tries++) {
        if (errno != ECONNREFUSED || tries == CONNECT_TRIES) return false;
        usleep(RETRY_MICROSECONDS);
    }
    return true;
}

offload_card *offload_open(uint16_t node, uint16_t port) {
    offload_card *card = calloc(1, sizeof *card);
    if (!card) return NULL;
    if ((card->epd = scif_open()) != SCIF_OPEN_FAILED &&
        (card->completion = aligned_alloc(PAGE, PAGE)) &&
        connect_with_retries(card->epd, (struct scif_portID){node, port}) &&
        scif_register(card->epd, (void *)card->completion, PAGE, COMPLETION_OFFSET, SCIF_PROT_WRITE,
                      SCIF_MAP_FIXED) != SCIF_REGISTER_FAILED)
        return card;
    int cause = errno;
    offload_close(card);
    errno = cause;
    return NULL;
}

void offload_close(offload_card *card) {
    if (card->epd != SCIF_OPEN_FAILED) scif_close(card->epd);
    free((void *)card->completion);
    free(card);
}

static int64_t call_card(offload_card *card, struct request request) {
    int64_t response;
    if (!send_all(card->epd, &request, sizeof request) ||
        !receive_all(card->epd, &response, sizeof response))
        return -1;
    return response < 0 ? fail(-response) : response;
}

offload_buffer offload_allocate(offload_card *card, size_t size) {
    return call_card(card, (struct request){.kind = ALLOCATE, .size = size});
}

int offload_free(offload_card *card, offload_buffer buffer) {
    return call_card(card, (struct request){.kind = FREE, .buffers = {buffer}});
}

/* SCIF refuses an empty transfer. */
int offload_upload(offload_card *card, offload_buffer target, const void *source, size_t size) {
    return size ? scif_vwriteto(card->epd, (void *)source, size, target, SCIF_RMA_SYNC) : 0;
}

int offload_download(offload_card *card, void *target, offload_buffer source, size_t size) {
    return size ? scif_vreadfrom(card->epd, target, size, source, SCIF_RMA_SYNC) : 0;
}

int offload_start(offload_card *card, const char *function, const offload_buffer *buffers,
                  size_t buffer_count, double scalar) {
    if (card->running) return fail(EBUSY);
    if (strlen(function) >= MAX_NAME || buffer_count > MAX_ARGUMENTS) return fail(EINVAL);
    struct request request = {.kind = RUN, .buffer_count = buffer_count, .scalar = scalar};
    strcpy(request.function, function);
    for (size_t index = 0; index < buffer_count; index++) request.buffers[index] = buffers[index];
    *card->completion = 0;
    card->running = send_all(card->epd, &request, sizeof request);
    return card->running ? 0 : -1;
}

int offload_wait(offload_card *card) {
    if (!card->running) return fail(EINVAL);
    card->running = false;
    /* A signal raises no event, so check the word. scif_poll notices a lost card. */
    struct scif_pollepd hangup = {.epd = card->epd};
    for (uint64_t polls = 0; *card->completion == 0; polls++)
        if (scif_poll(&hangup, 1, polls < BUSY_POLLS ? 0 : 1) > 0 && *card->completion == 0)
            return fail(ECONNRESET);
    int code = *card->completion - FINISHED;
    return code ? fail(code) : 0;
}
