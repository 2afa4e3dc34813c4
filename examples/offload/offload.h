/* The host's side of a small offload runtime: buffers on a card, and named functions run there.
 *
 * A call that fails returns -1 or NULL and sets errno. One thread at a time may use a card. */
#ifndef OFFLOAD_H
#define OFFLOAD_H

#include <stddef.h>
#include <stdint.h>

typedef struct offload_card offload_card;
typedef int64_t offload_buffer;

/* Waits up to five seconds for the card's program to start listening. */
offload_card *offload_open(uint16_t node, uint16_t port);
/* Disconnects. The card frees any remaining buffers. */
void offload_close(offload_card *card);

/* Allocates zeroed memory on the card. May fail with ENOMEM. */
offload_buffer offload_allocate(offload_card *card, size_t size);
int offload_free(offload_card *card, offload_buffer buffer);

/* Both return when the copy has completed. */
int offload_upload(offload_card *card, offload_buffer target, const void *source, size_t size);
int offload_download(offload_card *card, void *target, offload_buffer source, size_t size);

/* Starts a function of functions.c, and returns at once. Fails with EBUSY if the previous one
 * has not been waited for. */
int offload_start(offload_card *card, const char *function, const offload_buffer *buffers,
                  size_t buffer_count, double scalar);
/* Waits for that function. Fails with ENOENT if the card has no such function, and with EINVAL if
 * the buffers do not suit it. */
int offload_wait(offload_card *card);

#endif
