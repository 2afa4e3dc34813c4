/* The main function of a test with two processes: a parent that runs `client`, connected to a
 * child that runs `owner`. The argument is the kind of memory: skiff, user or unattachable. */
#ifndef PAIR_H
#define PAIR_H

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "check.h"

#define TRANSFER(...) &SKIFF_INIT(skiff_transfer, __VA_ARGS__)
#define LAYOUT(...) &SKIFF_INIT(skiff_layout, __VA_ARGS__)
#define RUN(peer, ...) skiff_run(peer, TRANSFER(__VA_ARGS__), TIMEOUT)
#define POST(peer, ...) skiff_post(peer, TRANSFER(__VA_ARGS__), NULL)

enum { READ_WRITE = SKIFF_READABLE | SKIFF_WRITABLE };

static void owner(skiff_endpoint *peer);
static void client(skiff_endpoint *peer);

static const char *memory_kind;
static int side_channel;
static pid_t owner_pid;
static skiff_window *windows[16];
static int window_count;
static skiff_listener *owner_listener;

/* Waits for the other process to get here, without using Skiff. */
static inline void barrier(void) {
    char token = 0;
    EXPECT(send(side_channel, &token, 1, MSG_NOSIGNAL), 1);
    EXPECT(read(side_channel, &token, 1), 1);
}

static inline void freeze_owner(void) {
    OK(kill(owner_pid, SIGSTOP));
    EXPECT(waitpid(owner_pid, NULL, WUNTRACED), owner_pid);
}

static inline void thaw_owner(void) { OK(kill(owner_pid, SIGCONT)); }

static inline int readable(int descriptor, int seconds) {
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, 1000 * seconds);
}

static inline void free_skiff_memory(void *memory) { skiff_free(memory); }

/* Registers zeroed memory at a fixed offset, until the owner returns. */
static inline void *register_window(skiff_endpoint *peer, uint64_t offset, uint64_t length,
                                    uint32_t access) {
    skiff_window_spec spec = SKIFF_INIT(skiff_window_spec, .flags = SKIFF_FIXED_OFFSET,
                                        .offset = offset, .length = length, .access = access);
    if (strcmp(memory_kind, "skiff") == 0) {
        OK(skiff_alloc(length, &spec.memory));
        spec.release = free_skiff_memory;
    } else {
        spec.memory = calloc(1, length);
        spec.release = free;
    }
    spec.context = spec.memory;
    OK(skiff_register(peer, &spec, &windows[window_count++]));
    return spec.memory;
}

/* After this the peer knows of every window registered so far. */
static inline void announce_windows(skiff_endpoint *peer) {
    OK(RUN(peer, .kind = SKIFF_FENCE, .flags = SKIFF_ROUND_TRIP));
    barrier();
}

static inline void fill(unsigned char *bytes, size_t length, unsigned seed) {
    for (size_t i = 0; i < length; i++) bytes[i] = (i + seed) % 251;
}

static inline int is_filled(const unsigned char *bytes, size_t length, unsigned seed) {
    for (size_t i = 0; i < length; i++)
        if (bytes[i] != (i + seed) % 251) return 0;
    return 1;
}

static inline int is_zero(const unsigned char *bytes, size_t length) {
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0;
}

static skiff_endpoint *accept_client(void) {
    skiff_endpoint *peer;
    OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
    prctl(PR_SET_PTRACER, getppid()); /* fails, harmlessly, without Yama */
    if (strcmp(memory_kind, "unattachable") == 0) OK(prctl(PR_SET_DUMPABLE, 0));
    OK(skiff_listen("127.0.0.1:0", NULL, &owner_listener));
    const char *address = skiff_listener_address(owner_listener);
    CHECK(write(side_channel, address, strlen(address) + 1) > 0);
    OK(skiff_accept(owner_listener, TIMEOUT, &peer));
#ifndef KEEP_LISTENING
    skiff_listener_close(owner_listener);
    owner_listener = NULL;
#endif
    return peer;
}

static skiff_endpoint *connect_to_owner(void) {
    char address[64];
    skiff_endpoint *peer;
    skiff_endpoint_info info = {.size = sizeof info};
    CHECK(read(side_channel, address, sizeof address) > 0);
    OK(skiff_connect(address, NULL, TIMEOUT, &peer));
    OK(skiff_describe(peer, &info));
    OK(strcmp(info.transport, getenv("SKIFF_TRANSPORT")));
    return peer;
}

int main(int argc, char **argv) {
    int channel[2], status = 0;
    EXPECT(argc, 2);
    memory_kind = argv[1];
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel));
    owner_pid = fork();
    CHECK(owner_pid >= 0);
    side_channel = channel[owner_pid == 0];
    close(channel[owner_pid != 0]);

    skiff_endpoint *peer = owner_pid ? connect_to_owner() : accept_client();
    (owner_pid ? client : owner)(peer);
    barrier();
    while (window_count) OK(skiff_window_close(windows[--window_count]));
    OK(skiff_close(peer));
    skiff_listener_close(owner_listener);
    EVENTUALLY(has_no_leaks());
    if (owner_pid) EXPECT(waitpid(owner_pid, &status, 0), owner_pid);
    return status != 0;
}

#endif
