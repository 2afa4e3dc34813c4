/* The SCIF user-space interface, implemented by Skiff. Link with -lscif.
 *
 * A call that fails returns -1, cast to its return type, and sets errno. A call that succeeds
 * leaves errno alone. Every call is thread-safe.
 *
 * Errors that many calls share
 *   EBADF       the descriptor is not open     ENOTTY    it is not an endpoint
 *   ECONNRESET  the peer has closed            ENOTCONN  not connected
 *   ENODEV      the peer's node is lost        ENOMEM    out of memory
 */
#ifndef SCIF_H
#define SCIF_H

#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <sys/select.h>
#include <sys/types.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An endpoint. It is a file descriptor, which poll, select and epoll accept. */
typedef int scif_epd_t;

struct scif_portID {
    uint16_t node;
    uint16_t port;
};

struct scif_pollepd {
    scif_epd_t epd;
    short events;
    short revents;
};

#define SCIF_OPEN_FAILED ((scif_epd_t)-1)
#define SCIF_REGISTER_FAILED ((off_t)-1)
#define SCIF_MMAP_FAILED ((void *)-1)

#define SCIF_ACCEPT_SYNC 1
#define SCIF_SEND_BLOCK 1
#define SCIF_RECV_BLOCK 1

enum { SCIF_PROT_READ = 1, SCIF_PROT_WRITE = 2 };
enum { SCIF_MAP_FIXED = 0x10, SCIF_MAP_KERNEL = 0x20 /* always refused */ };
enum {
    SCIF_FENCE_INIT_SELF = 1,
    SCIF_FENCE_INIT_PEER = 2,
    SCIF_FENCE_RAS_SELF = 4, /* both RAS flags are always refused */
    SCIF_FENCE_RAS_PEER = 8
};
enum { SCIF_SIGNAL_LOCAL = 0x10, SCIF_SIGNAL_REMOTE = 0x20 };

#define SCIF_RMA_USECPU 1   /* the same as SCIF_RMA_SYNC */
#define SCIF_RMA_USECACHE 2 /* has no effect */
#define SCIF_RMA_SYNC 4     /* the transfer is complete on return */
#define SCIF_RMA_ORDERED 8  /* its last 64-byte line lands after the rest */

#define SCIF_POLLIN POLLIN
#define SCIF_POLLOUT POLLOUT
#define SCIF_POLLERR POLLERR
#define SCIF_POLLHUP POLLHUP
#define SCIF_POLLNVAL POLLNVAL

#define SCIF_ADMIN_PORT_END 1024 /* lower ports need privilege */
#define SCIF_PORT_RSVD 1088      /* automatic ports start here */

/* The ports of Intel's services. */
enum {
    SCIF_COI_PORT_0 = 40, SCIF_COI_PORT_1, SCIF_COI_PORT_2, SCIF_COI_PORT_3, SCIF_COI_PORT_4,
    SCIF_COI_PORT_5, SCIF_COI_PORT_6, SCIF_COI_PORT_7, SCIF_COI_PORT_8, SCIF_COI_PORT_9,
    SCIF_OFED_PORT_0 = 60, SCIF_OFED_PORT_1, SCIF_OFED_PORT_2, SCIF_OFED_PORT_3, SCIF_OFED_PORT_4,
    SCIF_OFED_PORT_5, SCIF_OFED_PORT_6, SCIF_OFED_PORT_7, SCIF_OFED_PORT_8, SCIF_OFED_PORT_9,
    SCIF_NETDEV_PORT_0 = 80, SCIF_NETDEV_PORT_1, SCIF_NETDEV_PORT_2, SCIF_NETDEV_PORT_3,
    SCIF_NETDEV_PORT_4, SCIF_NETDEV_PORT_5, SCIF_NETDEV_PORT_6, SCIF_NETDEV_PORT_7,
    SCIF_NETDEV_PORT_8, SCIF_NETDEV_PORT_9,
    SCIF_RAS_PORT_0 = 100, SCIF_RAS_PORT_1, SCIF_RAS_PORT_2, SCIF_RAS_PORT_3, SCIF_RAS_PORT_4,
    SCIF_RAS_PORT_5, SCIF_RAS_PORT_6, SCIF_RAS_PORT_7, SCIF_RAS_PORT_8, SCIF_RAS_PORT_9,
    SCIF_PM_PORT_0 = 120, SCIF_PM_PORT_1, SCIF_PM_PORT_2, SCIF_PM_PORT_3, SCIF_PM_PORT_4,
    SCIF_PM_PORT_5, SCIF_PM_PORT_6, SCIF_PM_PORT_7, SCIF_PM_PORT_8, SCIF_PM_PORT_9,
    SCIF_BT_PORT_0 = 130, SCIF_BT_PORT_1, SCIF_BT_PORT_2, SCIF_BT_PORT_3, SCIF_BT_PORT_4,
    SCIF_BT_PORT_5, SCIF_BT_PORT_6, SCIF_BT_PORT_7, SCIF_BT_PORT_8, SCIF_BT_PORT_9,
    SCIF_MYO_PORT_0 = 1025, SCIF_MYO_PORT_1, SCIF_MYO_PORT_2, SCIF_MYO_PORT_3, SCIF_MYO_PORT_4,
    SCIF_MYO_PORT_5, SCIF_MYO_PORT_6, SCIF_MYO_PORT_7, SCIF_MYO_PORT_8, SCIF_MYO_PORT_9,
    SCIF_ST_PORT_0 = 1044, SCIF_ST_PORT_1, SCIF_ST_PORT_2, SCIF_ST_PORT_3, SCIF_ST_PORT_4,
    SCIF_ST_PORT_5, SCIF_ST_PORT_6, SCIF_ST_PORT_7, SCIF_ST_PORT_8, SCIF_ST_PORT_9,
    MPSSD_MONRECV = 160, MIC_NOTIFY, MPSSD_CRED, MPSSD_MONSEND, MPSSD_MICCTRL,
    MPSSD_RESV5, MPSSD_RESV6, MPSSD_RESV7, MPSSD_RESV8, MPSSD_RESV9,
    SCIF_COSM_LISTEN_PORT = 201
};

/* Older spellings. */
#define ACCEPT_SYNC SCIF_ACCEPT_SYNC
#define SEND_BLOCK SCIF_SEND_BLOCK
#define RECV_BLOCK SCIF_RECV_BLOCK
#define portID scif_portID
typedef struct scif_portID portID_t;

/* ---- Endpoints ----------------------------------------------------------------------------- */

/* EINVAL: a Skiff setting is wrong; `skiff info` says which. */
scif_epd_t scif_open(void);
/* The last close of the descriptor, counting duplicates and children, lets transfers in both
 * directions finish, then disconnects and drops this side's windows. */
int scif_close(scif_epd_t epd);
/* Returns the port; 0 picks one. EINVAL: already bound, or the port is taken. EACCES, EISCONN. */
int scif_bind(scif_epd_t epd, uint16_t port);
/* A request that finds `backlog` others waiting is refused. EINVAL: not bound. EISCONN. */
int scif_listen(scif_epd_t epd, int backlog);
/* Returns the local port once the listener has accepted. With O_NONBLOCK on `epd` it gives
 * EINPROGRESS until then. It may be called again after ECONNREFUSED. ENODEV: no such node. */
int scif_connect(scif_epd_t epd, struct scif_portID *dst);
/* Waits only with SCIF_ACCEPT_SYNC, and otherwise gives EAGAIN. */
int scif_accept(scif_epd_t epd, struct scif_portID *peer, scif_epd_t *newepd, int flags);
/* Stores up to `len` node ids and our own, and returns how many nodes there are. */
int scif_get_nodeIDs(uint16_t *nodes, int len, uint16_t *self);
/* As poll(2). Other descriptors may share the array. */
int scif_poll(struct scif_pollepd *epds, unsigned int nepds, long timeout_ms);
int scif_get_fd(scif_epd_t epd);

/* ---- Messages ------------------------------------------------------------------------------ */

/* Messages form a stream of bytes, and both calls return how many moved. With the BLOCK flag that
 * is `len`, unless a signal or a disconnect comes first. Without it, it is as many as could move at
 * once, which may be 0. */
int scif_send(scif_epd_t epd, void *msg, int len, int flags);
int scif_recv(scif_epd_t epd, void *msg, int len, int flags);

/* ---- Windows ------------------------------------------------------------------------------- */

/* Registers whole pages and returns their offset, which is `offset` with SCIF_MAP_FIXED.
 * The window keeps the pages even if `addr` is unmapped. EINVAL, EADDRINUSE, EFAULT.
 * EBUSY, from scif_unregister and scif_close too: another thread's stores to them may be lost. */
off_t scif_register(scif_epd_t epd, void *addr, size_t len, off_t offset, int prot, int flags);
/* Removes the windows in the range. ENXIO: it has a hole, or ends inside a window. ENODEV: the
 * peer is lost, and may yet store into memory that is shared or in another window. */
int scif_unregister(scif_epd_t epd, off_t offset, size_t len);
/* Maps the peer's pages for plain loads and stores; `flags` may have SCIF_MAP_FIXED. ENXIO, EPERM,
 * EINVAL. EOPNOTSUPP: the peer is on another host. The mapping outlasts the window and the epd. */
void *scif_mmap(void *addr, size_t len, int prot, int flags, scif_epd_t epd, off_t offset);
/* The same as munmap. */
int scif_munmap(void *addr, size_t len);

/* ---- Transfers ----------------------------------------------------------------------------- */

/* A range may have any alignment and cross adjacent windows. The `v` forms take plain memory as the
 * local side, which may be freed on return.
 * ENXIO: outside the windows. EPERM: their protection forbids it. */
int scif_readfrom(scif_epd_t epd, off_t loffset, size_t len, off_t roffset, int flags);
int scif_writeto(scif_epd_t epd, off_t loffset, size_t len, off_t roffset, int flags);
int scif_vreadfrom(scif_epd_t epd, void *addr, size_t len, off_t roffset, int flags);
int scif_vwriteto(scif_epd_t epd, void *addr, size_t len, off_t roffset, int flags);

/* Marks the unfinished transfers issued by this side (INIT_SELF) or by the peer (INIT_PEER). */
int scif_fence_mark(scif_epd_t epd, int flags, int *mark);
int scif_fence_wait(scif_epd_t epd, int mark);
/* Once those transfers have finished, stores `lval` at our `loff` (SCIF_SIGNAL_LOCAL) and `rval` at
 * the peer's `roff` (SCIF_SIGNAL_REMOTE). With INIT_PEER the two flags trade places, as they do in
 * Intel's drivers. Offsets are multiples of 4. */
int scif_fence_signal(scif_epd_t epd, off_t loff, uint64_t lval, off_t roff, uint64_t rval,
                      int flags);

#ifdef __cplusplus
}
#endif
#endif
