/* Cases that need certain ports, each in a network namespace of its own. */
#include "harness.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

static void write_text(const char *path, const char *text) {
    int file = open(path, O_WRONLY);
    CHECK(write(file, text, strlen(text)) > 0 && close(file) == 0);
}

/* Becomes root on a network that has only loopback. */
static void isolate(void) {
    char user[32], group[32];
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    sprintf(user, "0 %d 1", geteuid());
    sprintf(group, "0 %d 1", getegid());
    CHECK(unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0);
    write_text("/proc/self/setgroups", "deny");
    write_text("/proc/self/uid_map", user);
    write_text("/proc/self/gid_map", group);
    CHECK(ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, &loopback) == 0);
}

CASE_ONCE(low_ports_need_privilege) {
    isolate();
    scif_epd_t coi = scif_open();
    CHECK(scif_bind(coi, SCIF_COI_PORT_0) == SCIF_COI_PORT_0);
    drop_privileges();
    FAILS(scif_bind(coi, SCIF_COI_PORT_0), EACCES); /* before the two causes of EINVAL */
    FAILS(scif_bind(scif_open(), 1), EACCES);
    FAILS(scif_bind(scif_open(), SCIF_ADMIN_PORT_END - 1), EACCES);
    CHECK(scif_bind(scif_open(), SCIF_ADMIN_PORT_END) == SCIF_ADMIN_PORT_END);
    CHECK(scif_bind(scif_open(), SCIF_MYO_PORT_0) == SCIF_MYO_PORT_0);
}

CASE_ONCE(a_child_binds_with_its_own_privilege) {
    isolate();
    scif_epd_t epd = scif_open();
    IN_CHILD {
        drop_privileges();
        FAILS(scif_bind(epd, SCIF_COI_PORT_0), EACCES);
    }
    IN_CHILD CHECK(scif_bind(epd, SCIF_COI_PORT_0) == SCIF_COI_PORT_0);
}

CASE_ONCE(automatic_ports_count_upward) {
    struct scif_portID address, peer;
    isolate();
    scif_epd_t listener = listening(1, &address), made;
    CHECK(address.port == SCIF_PORT_RSVD && scif_bind(scif_open(), 0) == SCIF_PORT_RSVD + 1);
    connecting(&address);
    CHECK(scif_accept(listener, &peer, &made, SCIF_ACCEPT_SYNC) == 0);
    CHECK(peer.port == SCIF_PORT_RSVD + 2);
    CHECK(scif_bind(scif_open(), 0) == SCIF_PORT_RSVD + 3); /* the accepted end took none */
}

CASE_ONCE(closing_a_listener_frees_its_port_but_keeps_its_connections) {
    struct scif_portID address;
    isolate();
    scif_epd_t listener = listening(1, &address), client = connecting(&address);
    scif_epd_t server = accepted(listener), next = scif_open();
    CHECK(scif_close(listener) == 0 && scif_bind(next, address.port) == address.port);
    FAILS(scif_connect(scif_open(), &address), ECONNREFUSED);
    CHECK(revents_of(client, POLLOUT, TIMEOUT_MS) == POLLOUT && scif_connect(client, &address) > 0);
    send_byte(server, 'a');
    CHECK(recv_byte(client) == 'a' && scif_listen(next, 1) == 0);
}

CASE_ONCE(a_bad_port_is_refused_and_an_unreachable_node_is_down) {
    isolate();
    setenv("SKIFF_NODES", "127.0.0.1, 192.0.2.1", 1); /* this namespace has no route there */
    FAILS(scif_connect(scif_open(), &(struct scif_portID){0, 0}), ECONNREFUSED);
    FAILS(scif_connect(scif_open(), &(struct scif_portID){1, 2000}), ENODEV);
    FAILS(scif_connect(scif_open(), &(struct scif_portID){2, 2000}), ENODEV);
}

enum { PORTS_EACH = 900 }; /* within any limit on descriptors */

static void hold_ports_from(int first) {
    int ready[2];
    char token;
    CHECK(pipe(ready) == 0);
    if (fork_child() == 0) {
        for (int port = first; port < first + PORTS_EACH && port <= UINT16_MAX; port++) {
            struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
            CHECK(bind(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address) == 0);
        }
        CHECK(write(ready[1], "", 1) == 1);
        pause();
    }
    CHECK(close(ready[1]) == 0 && read(ready[0], &token, 1) == 1 && close(ready[0]) == 0);
}

CASE_ONCE(automatic_ports_run_out) {
    isolate();
    for (int first = SCIF_PORT_RSVD; first <= UINT16_MAX; first += PORTS_EACH)
        hold_ports_from(first);
    scif_epd_t epd = scif_open();
    FAILS(scif_bind(epd, 0), ENOSPC);
    FAILS(scif_connect(epd, &(struct scif_portID){0, SCIF_ADMIN_PORT_END}), ENOSPC);
    CHECK(scif_bind(epd, SCIF_PORT_RSVD - 1) == SCIF_PORT_RSVD - 1);
}
