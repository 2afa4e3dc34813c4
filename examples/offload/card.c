/* The card's side of the runtime. It serves one host, and exits when that host disconnects. */
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <sys/mman.h>

#include "functions.h"
#include "number.h"
#include "protocol.h"

enum { MAX_BUFFERS = 64 };

static struct buffer {
    void *memory; /* NULL in a free slot */
    size_t size;
    off_t offset;
} buffers[MAX_BUFFERS];

/* A window is made of whole pages, and has at least one. */
static size_t window_length(size_t size) { return (size / PAGE + 1) * PAGE; }

static struct buffer *buffer_at(off_t offset) {
    for (struct buffer *buffer = buffers; buffer < buffers + MAX_BUFFERS; buffer++)
        if (buffer->memory && buffer->offset == offset) return buffer;
    return NULL;
}

static int64_t allocate(scif_epd_t host, size_t size) {
    struct buffer *slot = buffers;
    while (slot->memory)
        if (++slot == buffers + MAX_BUFFERS) return -ENOMEM;
    size_t length = window_length(size);
    void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return -ENOMEM;
    off_t offset = scif_register(host, memory, length, 0, SCIF_PROT_READ | SCIF_PROT_WRITE, 0);
    if (offset == SCIF_REGISTER_FAILED) {
        int cause = errno;
        munmap(memory, length);
        return -cause;
    }
    *slot = (struct buffer){memory, size, offset};
    return offset;
}

static int64_t release(scif_epd_t host, off_t offset) {
    struct buffer *buffer = buffer_at(offset);
    if (!buffer) return -EINVAL;
    if (scif_unregister(host, offset, window_length(buffer->size)) < 0) return -errno;
    munmap(buffer->memory, window_length(buffer->size));
    buffer->memory = NULL;
    return 0;
}

static int run(struct request *request) {
    struct argument arguments[MAX_ARGUMENTS];
    if (request->buffer_count > MAX_ARGUMENTS) return EINVAL;
    for (size_t index = 0; index < request->buffer_count; index++) {
        struct buffer *buffer = buffer_at(request->buffers[index]);
        if (!buffer) return EINVAL;
        arguments[index] = (struct argument){buffer->memory, buffer->size};
    }
    request->function[MAX_NAME - 1] = '\0';
    return run_function(request->function, arguments, request->buffer_count, request->scalar);
}

static bool respond(scif_epd_t host, int64_t value) { return send_all(host, &value, sizeof value); }

static bool signal_completion(scif_epd_t host, int code) {
    return scif_fence_signal(host, 0, 0, COMPLETION_OFFSET, FINISHED + code,
                             SCIF_FENCE_INIT_SELF | SCIF_SIGNAL_REMOTE) == 0;
}

static bool serve_request(scif_epd_t host) {
    struct request request;
    if (!receive_all(host, &request, sizeof request)) return false;
    switch (request.kind) {
    case ALLOCATE: return respond(host, allocate(host, request.size));
    case FREE: return respond(host, release(host, request.buffers[0]));
    case RUN: return signal_completion(host, run(&request));
    default: return respond(host, -EINVAL);
    }
}

static scif_epd_t await_host(uint16_t port) {
    struct scif_portID address;
    scif_epd_t listener = scif_open(), host;
    if (listener == SCIF_OPEN_FAILED) err(1, "scif_open (`skiff info` checks the settings)");
    int bound = scif_bind(listener, port);
    if (bound < 0) err(1, "scif_bind (is the port taken?)");
    if (scif_listen(listener, 1) < 0) err(1, "scif_listen");
    printf("listening on port %d\n", bound);
    fflush(stdout);
    if (scif_accept(listener, &address, &host, SCIF_ACCEPT_SYNC) < 0) err(1, "scif_accept");
    scif_close(listener);
    return host;
}

int main(int argc, char **argv) {
    if (argc != 2) errx(2, "usage: %s PORT", argv[0]);
    scif_epd_t host = await_host(parse_number(argv[1]));
    while (serve_request(host)) continue;
    if (errno != ECONNRESET) err(1, "serving the host");
    scif_close(host);
    return 0;
}
