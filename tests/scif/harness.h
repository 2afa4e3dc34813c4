/* Test cases written against scif.h. A program runs the one case that its argument names.
 *
 * CASE(name) is a body for one process. PAIR(name) is a body that two connected processes both run,
 * each with its own `epd`: the `host` (node 0) accepted, and the card (node 1) connected.
 * Both run on every transport. CASE_ONCE and PAIR_ONCE are for what no transport can change: they
 * run once, with the default settings. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <pthread.h>
#include <scif.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#define PAGE 4096L
#define MIB (1L << 20)
#define FIRST_OFFSET 0x4000000000000000L
#define READ_WRITE (SCIF_PROT_READ | SCIF_PROT_WRITE)
#define SELF SCIF_FENCE_INIT_SELF
#define PEER SCIF_FENCE_INIT_PEER
#define BOTH_SIDES (SCIF_SIGNAL_LOCAL | SCIF_SIGNAL_REMOTE)
#define TIMEOUT_MS 20000
#define SHRINK atoi(getenv("TEST_SHRINK") ?: "1") /* divides bulk sizes and long loops */
#define UNSUPPORTED 77 /* the exit status of a case that this kernel cannot run */

#define CHECK(condition) \
    ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
#define FAILS(call, code) CHECK((errno = 0, (intptr_t)(call) == -1) && errno == (code))
#define EVENTUALLY(condition) \
    for (int waited = 0; !(condition); waited++, usleep(1000)) CHECK(waited < TIMEOUT_MS)

static inline void check_failed(const char *file, int line, const char *what) {
    fprintf(stderr, "%s:%d: node %s: not true: %s (errno: %s)\n", file, line,
            getenv("SKIFF_NODE") ?: "0", what, strerror(errno));
    _exit(1);
}

static inline void reap(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status)) fprintf(stderr, "the child died: %s\n", strsignal(WTERMSIG(status)));
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 0);
}

/* A fork whose child does not outlive a failed case. */
static inline pid_t fork_child(void) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

/* Runs the block that follows in a child, and waits for it. */
#define IN_CHILD for (pid_t child_ = fork_child(); child_ == 0 || (reap(child_), false); exit(0))

/* Stops a child, and returns once it has stopped. */
static inline void freeze(pid_t child) {
    int status;
    CHECK(kill(child, SIGSTOP) == 0);
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
}

static inline void kill_child(pid_t child) {
    CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
}

/* Drops every capability, in this thread and those it starts. */
static inline void drop_privileges(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {0};
    CHECK(syscall(SYS_capset, &header, none) == 0);
}

static inline void need_userfaultfd(void) {
    if (syscall(SYS_userfaultfd, 1 /* user mode only */) < 0) exit(UNSUPPORTED);
}

static volatile sig_atomic_t alarms;
static inline void count_alarm(int number) { alarms += number == SIGALRM; }

static inline void exit_at_once(int number) { exit(number != SIGALRM); }

/* Raises SIGALRM every millisecond, with these sigaction flags. */
static inline void start_alarms(int flags) {
    struct sigaction action = {.sa_handler = count_alarm, .sa_flags = flags};
    struct itimerval often = {{0, 1000}, {0, 1000}};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &often, NULL) == 0);
}

static inline void stop_alarms(void) {
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);
}

/* A new listener on a free port, whose address it stores. */
static inline scif_epd_t listening(int backlog, struct scif_portID *address) {
    scif_epd_t epd = scif_open();
    int port = scif_bind(epd, 0);
    CHECK(port > 0 && scif_listen(epd, backlog) == 0);
    CHECK(scif_get_nodeIDs(NULL, 0, &address->node) > 0);
    address->port = port;
    return epd;
}

static inline scif_epd_t accepted(scif_epd_t listener) {
    struct scif_portID peer;
    scif_epd_t epd;
    CHECK(scif_accept(listener, &peer, &epd, SCIF_ACCEPT_SYNC) == 0);
    return epd;
}

/* A new endpoint whose non-blocking connect is under way. */
static inline scif_epd_t connecting(struct scif_portID *address) {
    scif_epd_t epd = scif_open();
    CHECK(fcntl(epd, F_SETFL, O_NONBLOCK) == 0);
    FAILS(scif_connect(epd, address), EINPROGRESS);
    return epd;
}

/* What the C library's poll says. */
static inline int revents_of(int descriptor, short events, int milliseconds) {
    struct pollfd entry = {descriptor, events, 0};
    CHECK(poll(&entry, 1, milliseconds) >= 0);
    return entry.revents;
}

static inline int scif_revents(scif_epd_t epd, short events) {
    struct scif_pollepd entry = {epd, events, 0};
    int ready = scif_poll(&entry, 1, 0);
    CHECK(ready == (entry.revents != 0));
    return entry.revents;
}

static inline void await_hangup(scif_epd_t epd) {
    CHECK(revents_of(epd, 0, TIMEOUT_MS) == POLLHUP);
}

static inline void send_byte(scif_epd_t epd, char letter) {
    CHECK(scif_send(epd, &letter, 1, SCIF_SEND_BLOCK) == 1);
}

static inline char recv_byte(scif_epd_t epd) {
    char letter;
    CHECK(scif_recv(epd, &letter, 1, SCIF_RECV_BLOCK) == 1);
    return letter;
}

/* Both ends of a connection, in this process. */
static inline void connect_to_self(scif_epd_t ends[2]) {
    struct scif_portID address;
    scif_epd_t listener = listening(1, &address);
    ends[0] = connecting(&address);
    ends[1] = accepted(listener);
    CHECK(revents_of(ends[0], POLLOUT, TIMEOUT_MS) == POLLOUT);
    CHECK(scif_connect(ends[0], &address) > 0 && scif_close(listener) == 0);
}

/* Accepts a connection from a new child, which then does nothing until it is killed. */
static inline scif_epd_t connect_to_idle_child(pid_t *child, void (*prepare)(scif_epd_t)) {
    struct scif_portID address;
    scif_epd_t listener = listening(1, &address);
    if ((*child = fork_child()) == 0) {
        scif_epd_t epd = scif_open();
        CHECK(scif_close(listener) == 0 && scif_connect(epd, &address) > 0);
        if (prepare) prepare(epd);
        send_byte(epd, 'r');
        for (;;) pause();
    }
    scif_epd_t epd = accepted(listener);
    CHECK(recv_byte(epd) == 'r' && scif_close(listener) == 0);
    return epd;
}

static inline char *pages(size_t length) {
    char *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static inline char pattern(size_t at, unsigned seed) {
    return ((uint32_t)at + seed * 40503u) * 2654435761u >> 24;
}

static inline char *fill(char *memory, size_t length, unsigned seed) {
    for (size_t at = 0; at < length; at++) memory[at] = pattern(at, seed);
    return memory;
}

/* Whether the memory has the pattern that fill() makes from this seed. */
static inline bool matches(const char *memory, size_t length, unsigned seed) {
    for (size_t at = 0; at < length; at++)
        if (memory[at] != pattern(at, seed)) return false;
    return true;
}

static inline bool is_zero(const char *memory, size_t length) {
    return memory[0] == 0 && memcmp(memory, memory + 1, length - 1) == 0;
}

/* Registers the memory at a fixed offset, and returns it. */
static inline char *window(scif_epd_t epd, char *memory, size_t length, off_t offset, int prot) {
    CHECK(scif_register(epd, memory, length, offset, prot, SCIF_MAP_FIXED) == offset);
    return memory;
}

static inline char *fresh_window(scif_epd_t epd, size_t length, off_t offset) {
    return window(epd, pages(length), length, offset, READ_WRITE);
}

static inline uint64_t word_at(const char *place) {
    return __atomic_load_n((const uint64_t *)place, __ATOMIC_ACQUIRE);
}

static inline char *mapped(scif_epd_t epd, off_t offset, size_t length) {
    char *memory = scif_mmap(NULL, length, READ_WRITE, 0, epd, offset);
    CHECK(memory != SCIF_MMAP_FAILED);
    return memory;
}

/* Writes a pattern into the peer's windows. */
static inline void put(scif_epd_t epd, off_t offset, size_t length, unsigned seed) {
    char *data = fill(pages(length), length, seed);
    CHECK(scif_vwriteto(epd, data, length, offset, SCIF_RMA_SYNC) == 0);
    munmap(data, length);
}

static inline bool peer_matches(scif_epd_t epd, off_t offset, size_t length, unsigned seed) {
    char *data = pages(length);
    CHECK(scif_vreadfrom(epd, data, length, offset, SCIF_RMA_SYNC) == 0);
    bool same = matches(data, length, seed);
    munmap(data, length);
    return same;
}

static inline void fence(scif_epd_t epd, int flags) {
    int mark;
    CHECK(scif_fence_mark(epd, flags, &mark) == 0 && scif_fence_wait(epd, mark) == 0);
}

static inline void churn_heap(void) {
    char *blocks[200];
    for (int index = 0; index < 200; index++) blocks[index] = fill(malloc(300), 300, index);
    for (int index = 0; index < 200; index++) {
        CHECK(matches(blocks[index], 300, index));
        free(blocks[index]);
    }
}

static inline int descriptor_count(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static inline int mapping_count(const char *name) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096];
    int count = 0;
    while (fgets(line, sizeof line, maps)) count += strstr(line, name) != NULL;
    fclose(maps);
    return count;
}

static int side_channel;

/* The two processes of a pair wait for each other, without using SCIF. */
static inline void barrier(void) {
    char token = 0;
    CHECK(write(side_channel, &token, 1) == 1 && read(side_channel, &token, 1) == 1);
}

static inline void run_pair(void (*body)(scif_epd_t, bool)) {
    struct scif_portID address;
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid_t card = fork();
    side_channel = ends[card == 0];
    close(ends[card != 0]);
    if (card == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setenv("SKIFF_NODE", "1", 1);
        scif_epd_t epd = scif_open();
        CHECK(read(side_channel, &address, sizeof address) == sizeof address);
        CHECK(scif_connect(epd, &address) > 0);
        body(epd, false);
        exit(0);
    }
    scif_epd_t listener = listening(1, &address);
    CHECK(write(side_channel, &address, sizeof address) == sizeof address);
    scif_epd_t epd = accepted(listener);
    CHECK(scif_close(listener) == 0);
    body(epd, true);
    reap(card);
}

static void (*chosen)(void);

#define CASE(name)                                                                 \
    static void name(void);                                                        \
    __attribute__((constructor)) static void choose_##name(int argc, char **argv) { \
        if (argc == 2 && strcmp(argv[1], #name) == 0) chosen = name;               \
    }                                                                              \
    static void name(void)

#define PAIR(name)                            \
    static void name##_side(scif_epd_t, bool); \
    CASE(name) { run_pair(name##_side); }     \
    static void name##_side(scif_epd_t epd, bool host)

#define CASE_ONCE CASE
#define PAIR_ONCE PAIR
#define ROLE CASE /* not a test, but a program that a case starts by exec */

int main(void) {
    CHECK(chosen != NULL);
    chosen();
    return 0;
}
