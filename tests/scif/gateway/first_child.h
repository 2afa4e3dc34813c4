/* Gives a program's first child, which is the second side of a PAIR, its own gateway and network.
 *
 * TEST_CHILD_GATEWAY is its scif_gateway; without that it has none. If TEST_CHILD_NAMESPACES names
 * a folder such as /proc/PID/ns, the child moves to that network. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool has_forked;

static void note_fork(void) { has_forked = true; }

static void enter_namespace(const char *folder, const char *kind) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", folder, kind);
    int descriptor = open(path, O_RDONLY);
    if (setns(descriptor, 0) != 0) {
        perror(path);
        _exit(1);
    }
    close(descriptor);
}

static void place_child(void) {
    const char *gateway = getenv("TEST_CHILD_GATEWAY"), *folder = getenv("TEST_CHILD_NAMESPACES");
    if (has_forked) return;
    note_fork();
    if (gateway) setenv("SKIFF_SCIF_GATEWAY", gateway, 1);
    else unsetenv("SKIFF_SCIF_GATEWAY");
    if (folder) {
        enter_namespace(folder, "net");
        enter_namespace(folder, "mnt"); /* UCX finds the interfaces in /sys */
    }
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, note_fork, place_child);
}
