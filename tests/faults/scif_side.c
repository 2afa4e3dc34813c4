/* One of two programs that write and read each other's windows until one is lost.
 *
 * With no argument it listens, and prints its port. Any wrong byte is a failure. */
#define _DEFAULT_SOURCE
#include <scif.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SIZE = 256 << 10 };

static void print_port(int number) { printf("%d\n", number), fflush(stdout); }

static scif_epd_t connect_or_accept(const char *port) {
    scif_epd_t epd = scif_open(), accepted;
    struct scif_portID peer = {0, port ? atoi(port) : 0};
    if (port) return scif_connect(epd, &peer) < 0 ? -1 : epd;
    int bound = scif_bind(epd, 0);
    if (scif_listen(epd, 1) < 0) return -1;
    print_port(bound);
    return scif_accept(epd, &peer, &accepted, SCIF_ACCEPT_SYNC) < 0 ? -1 : accepted;
}

static int barrier(scif_epd_t epd, int step) {
    int theirs;
    if (scif_send(epd, &step, sizeof step, SCIF_SEND_BLOCK) != sizeof step ||
        scif_recv(epd, &theirs, sizeof theirs, SCIF_RECV_BLOCK) != sizeof theirs)
        return 0;
    if (theirs != step) exit(1);
    return 1;
}

int main(int argc, char **argv) {
    static char out[SIZE], in[SIZE];
    char *window = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    scif_epd_t epd = connect_or_accept(argc > 1 ? argv[1] : NULL);
    if (scif_register(epd, window, SIZE, 0, SCIF_PROT_READ | SCIF_PROT_WRITE, SCIF_MAP_FIXED) ||
        !barrier(epd, 0))
        return perror("setting up"), 1;
    puts("ready"), fflush(stdout);
    for (int step = 1;; step++) {
        size_t length = 1 + rand() % (SIZE >> rand() % 16); /* the same on both sides */
        memset(out, step, length);
        if (scif_vwriteto(epd, out, length, 0, SCIF_RMA_SYNC) < 0 || !barrier(epd, step)) break;
        if (memcmp(window, out, length)) return 1;
        if (scif_vreadfrom(epd, in, length, 0, SCIF_RMA_SYNC) < 0) break;
        if (memcmp(in, out, length)) return 1;
        if (!barrier(epd, step)) break;
    }
    scif_close(epd);
    return 0;
}
