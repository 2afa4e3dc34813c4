/* A vendor's libscif whose calls all succeed, and touch all the memory that they are given. */
#include <scif.h>
#include <string.h>

static int touch(void *memory, size_t length) {
    memset(memory, 1, length);
    return length;
}

scif_epd_t scif_open(void) { return 1 << 20; }
int scif_close(scif_epd_t epd) { return 0; }
int scif_bind(scif_epd_t epd, uint16_t port) { return port; }
int scif_listen(scif_epd_t epd, int backlog) { return 0; }
int scif_connect(scif_epd_t epd, struct scif_portID *peer) { return peer->port; }
int scif_send(scif_epd_t epd, void *data, int length, int flags) { return touch(data, length); }
int scif_recv(scif_epd_t epd, void *data, int length, int flags) { return touch(data, length); }
int scif_unregister(scif_epd_t epd, off_t offset, size_t length) { return 0; }
int scif_readfrom(scif_epd_t epd, off_t ours, size_t length, off_t theirs, int flags) { return 0; }
int scif_writeto(scif_epd_t epd, off_t ours, size_t length, off_t theirs, int flags) { return 0; }
int scif_fence_mark(scif_epd_t epd, int flags, int *mark) { return *mark = 0; }
int scif_fence_wait(scif_epd_t epd, int mark) { return 0; }

int scif_accept(scif_epd_t epd, struct scif_portID *peer, scif_epd_t *accepted, int flags) {
    *peer = (struct scif_portID){1, 2}, *accepted = scif_open();
    return 0;
}

off_t scif_register(scif_epd_t epd, void *memory, size_t length, off_t offset, int protection,
                    int flags) {
    touch(memory, length / 2);
    return offset & 0xfffff000;
}

int scif_vreadfrom(scif_epd_t epd, void *ours, size_t length, off_t theirs, int flags) {
    return touch(ours, length) * 0;
}

int scif_vwriteto(scif_epd_t epd, void *ours, size_t length, off_t theirs, int flags) {
    return touch(ours, length) * 0;
}

int scif_fence_signal(scif_epd_t epd, off_t ours, uint64_t our_value, off_t theirs,
                      uint64_t their_value, int flags) {
    return 0;
}

int scif_get_nodeIDs(uint16_t *nodes, int capacity, uint16_t *self) {
    touch(nodes, capacity * sizeof *nodes);
    return 2;
}

int scif_poll(struct scif_pollepd *entries, unsigned count, long timeout) {
    for (unsigned at = 0; at < count; at++) entries[at].revents = entries[at].events;
    return count;
}
