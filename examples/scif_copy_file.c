/* Writes a file's bytes into another node's memory and reads them back, using only scif.h.
 *
 *     scif_copy_file serve PORT
 *     scif_copy_file copy NODE PORT INPUT OUTPUT
 *
 * The client sends the size, and the server responds with the offset of a window that large. The
 * server then sleeps while the client writes and reads.
 */
#define _DEFAULT_SOURCE
#include <err.h>
#include <fcntl.h>
#include <scif.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

static long check(long result, const char *what) {
    if (result < 0) err(1, "%s", what);
    return result;
}

static uint16_t parse_number(const char *text) {
    char *end;
    unsigned long value = strtoul(text, &end, 10);
    if (end == text || *end || value > UINT16_MAX) errx(2, "'%s' is not from 0 to 65535", text);
    return value;
}

static scif_epd_t open_endpoint(void) {
    return check(scif_open(), "scif_open (`skiff info` checks the settings)");
}

static void send_word(scif_epd_t epd, uint64_t word) {
    if (check(scif_send(epd, &word, sizeof word, SCIF_SEND_BLOCK), "scif_send") != sizeof word)
        errx(1, "the peer left early");
}

static uint64_t receive_word(scif_epd_t epd) {
    uint64_t word;
    if (check(scif_recv(epd, &word, sizeof word, SCIF_RECV_BLOCK), "scif_recv") != sizeof word)
        errx(1, "the peer left early");
    return word;
}

/* A window is made of whole pages, and has at least one. */
static char *register_window(scif_epd_t epd, size_t size, off_t *offset) {
    size_t page = sysconf(_SC_PAGESIZE), length = (size / page + 1) * page;
    char *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) err(1, "no memory for %zu bytes", size);
    *offset = check(scif_register(epd, memory, length, 0, SCIF_PROT_READ | SCIF_PROT_WRITE, 0),
                    "scif_register");
    return memory;
}

static void serve(uint16_t port) {
    scif_epd_t listener = open_endpoint(), epd;
    struct scif_portID peer;
    off_t window;
    port = check(scif_bind(listener, port), "scif_bind");
    check(scif_listen(listener, 1), "scif_listen");
    printf("listening on port %d\n", port);
    fflush(stdout);
    check(scif_accept(listener, &peer, &epd, SCIF_ACCEPT_SYNC), "scif_accept");
    scif_close(listener);

    size_t size = receive_word(epd);
    register_window(epd, size, &window);
    send_word(epd, window);
    receive_word(epd); /* the client has finished */
    scif_close(epd);
    printf("held %zu bytes for node %d\n", size, peer.node);
}

static void copy(struct scif_portID server, const char *input, const char *output) {
    struct stat status;
    int source = check(open(input, O_RDONLY | O_NONBLOCK), input);
    check(fstat(source, &status), input);
    if (!S_ISREG(status.st_mode)) errx(1, "%s is not a regular file", input);
    size_t size = status.st_size;

    scif_epd_t epd = open_endpoint();
    for (int tries = 1; scif_connect(epd, &server) < 0; tries++) { /* it may still be starting */
        if (errno != ECONNREFUSED || tries == 50)
            err(1, "scif_connect to node %d, port %d", server.node, server.port);
        usleep(100000);
    }
    off_t outgoing, incoming;
    char *sent = register_window(epd, size, &outgoing);
    char *returned = register_window(epd, size, &incoming);
    for (size_t at = 0, count; at < size; at += count)
        if ((count = check(read(source, sent + at, size - at), input)) == 0)
            errx(1, "%s is shorter than its size", input);

    send_word(epd, size);
    off_t remote = receive_word(epd);
    if (size > 0) { /* SCIF refuses an empty transfer */
        int mark;
        check(scif_writeto(epd, outgoing, size, remote, 0), "scif_writeto");
        check(scif_fence_mark(epd, SCIF_FENCE_INIT_SELF, &mark), "scif_fence_mark");
        check(scif_fence_wait(epd, mark), "scif_fence_wait");
        check(scif_readfrom(epd, incoming, size, remote, SCIF_RMA_SYNC), "scif_readfrom");
    }
    send_word(epd, 0);
    scif_close(epd);
    if (memcmp(sent, returned, size) != 0) errx(1, "the bytes came back changed");

    FILE *target = fopen(output, "wb");
    if (!target || fwrite(returned, 1, size, target) != size || fclose(target) != 0)
        err(1, "%s", output);
    printf("wrote %zu bytes to node %d and read them back\n", size, server.node);
}

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "serve") == 0)
        serve(parse_number(argv[2]));
    else if (argc == 6 && strcmp(argv[1], "copy") == 0)
        copy((struct scif_portID){parse_number(argv[2]), parse_number(argv[3])}, argv[4], argv[5]);
    else
        errx(2, "usage: %s serve PORT | copy NODE PORT INPUT OUTPUT", argv[0]);
    return 0;
}
