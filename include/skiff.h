/* Skiff: read, write and compute on memory in another process or machine.
 *
 * This header compiles as C99 or later, and as C++17 or later.
 *
 * Terms
 * - An endpoint is one side of a connection, and its peer is the other side.
 * - A window is memory that its owner has registered for remote access. Each window occupies a
 *   range of offsets, by which a peer addresses it.
 * - A transfer is any one operation: a write, a read, an atomic, a message, a kernel launch, etc.
 * - A fused transfer computes as it moves the data, such as a write that adds to its destination.
 *
 * Conventions
 * - A call returns 0 or a count on success, and a negative errno value on failure.
 *   skiff_last_error() then describes the cause and the remedy.
 * - Timeouts are in seconds. 0 polls, and SKIFF_FOREVER waits for as long as the peer is alive.
 * - A struct whose first field is `size` may gain fields in later releases. Zero it and set `size`,
 *   as SKIFF_INIT does.
 * - Every call is thread-safe, but the calls named *_close and *_free invalidate their handle. If
 *   other threads use the handle, call *_shutdown first, and close it after they have returned.
 * - Shutting down or closing a window, a listener or an endpoint returns 0 only when no peer can
 *   access its windows any more and their `release` callbacks have run. After ETIMEDOUT the memory
 *   stays in use until `release` runs, and another *_shutdown waits again.
 * - *_close waits for as long as the peer is alive, but does not wait at all after a *_shutdown or
 *   skiff_window_withdraw. It invalidates the handle whatever it returns.
 * - exit() waits for posted transfers and sent messages while the peer makes progress, and reports
 *   on stderr any that cannot complete. Their buffers must still be valid then, so they cannot be
 *   on main's stack.
 * - In a forked child, calls on inherited handles fail with EBADF. Closing them is harmless.
 *
 * Any call on an endpoint may fail with these errors:
 *   ECONNRESET    The peer closed the connection or died.
 *   EHOSTDOWN     The peer has not responded for the time that the setting peer_timeout allows.
 *   EBADF         The endpoint was shut down, or was inherited through fork.
 *   ENOTCONN      The endpoint is still connecting.
 *   EPROTO        The peer violated the protocol.
 *   ECONNABORTED  Cancelling a transfer that had started closed the endpoint.
 */
#ifndef SKIFF_H
#define SKIFF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The version of these headers. skiff_version() returns that of the loaded library. */
#define SKIFF_VERSION_MAJOR 0
#define SKIFF_VERSION_MINOR 1
#define SKIFF_VERSION_PATCH 0

/* True if these headers have the given version or a later one. It can be used in #if. */
#define SKIFF_VERSION_AT_LEAST(major, minor, patch)                   \
    (SKIFF_VERSION_MAJOR != (major)   ? SKIFF_VERSION_MAJOR > (major) \
     : SKIFF_VERSION_MINOR != (minor) ? SKIFF_VERSION_MINOR > (minor) \
                                      : SKIFF_VERSION_PATCH >= (patch))

#define SKIFF_FOREVER (-1.0)

/* SKIFF_INIT(type, .field = value, ...) is a struct with `size` and the given fields set, and all
 * others zero. The fields may come in any order, and you may take the result's address.
 *
 * In C the struct lives until the end of the enclosing block. In C++ it lives only until the end of
 * the statement, so copy it to a variable if you need it for longer. In C++ the macro also works
 * only inside a function, does not nest, and takes no lists in braces: write `.count[0] = n`. */
#define SKIFF_INIT(...) SKIFF_INIT_(__VA_ARGS__) /* defined at the end of this file */

enum {
    SKIFF_MAX_DIMS = 32,
    SKIFF_MAX_STARTS = 1 << 24,
    SKIFF_MAX_NAME = 256, /* limits on strings include the final NUL */
    SKIFF_MAX_DTYPE = 2048,
    SKIFF_MAX_TEXT = 512,
    SKIFF_MAX_GREETING = 64, /* a greeting is a connection's private data; see skiff_options */
    SKIFF_MAX_DEVICE = 32,
    SKIFF_MAX_PARAMETERS = 32,
    SKIFF_MAX_CODE = 1 << 28,
    SKIFF_MAX_STEPS = 128,
    SKIFF_MAX_BATCH = 1 << 20,
    SKIFF_MAX_TAGS = 1 << 16 /* that an endpoint has sent, and the peer has not read */
};

typedef struct skiff_settings skiff_settings;
typedef struct skiff_listener skiff_listener;
typedef struct skiff_endpoint skiff_endpoint;
typedef struct skiff_window skiff_window;
typedef struct skiff_request skiff_request;
typedef struct skiff_watcher skiff_watcher;
typedef struct skiff_kernel skiff_kernel;
typedef struct skiff_chain skiff_chain;
typedef struct skiff_batch skiff_batch;
typedef struct skiff_pinned skiff_pinned;

/* Returns the library's version, as "MAJOR.MINOR.PATCH". */
const char *skiff_version(void);
/* Describes the calling thread's most recent failure. */
const char *skiff_last_error(void);

/* ---- Settings ------------------------------------------------------------------------------ */

typedef struct skiff_setting_info {
    uint32_t size;
    const char *name, *type, *default_value, *help;
    const char *value;  /* in canonical form; valid until the settings change */
    const char *source; /* "default", "argument", "SKIFF_NAME" or "FILE:LINE" */
} skiff_setting_info;

typedef struct skiff_transport_info {
    uint32_t size;
    int usable;
    const char *name;
    char detail[SKIFF_MAX_TEXT]; /* what the transport offers, or why it is unusable */
} skiff_transport_info;

/* Reads the defaults, the settings files and the environment. Fails with EINVAL if a setting is
 * unknown or has a bad value, and the error text names it. */
int skiff_settings_load(skiff_settings **settings);
int skiff_settings_set(skiff_settings *settings, const char *name, const char *value);
/* Returns a value in canonical form, in which lists have commas and no spaces. Returns NULL for an
 * unknown name. */
const char *skiff_settings_get(const skiff_settings *settings, const char *name);
/* Returns the value of an integer, a size, a time in seconds or a boolean. Returns 0 for any other
 * setting, and for an unknown name. */
double skiff_settings_number(const skiff_settings *settings, const char *name);
void skiff_settings_free(skiff_settings *settings);

/* These list the settings and the transports. `index` starts at 0, and ENOENT marks the end. */
int skiff_setting_at(const skiff_settings *settings, size_t index, skiff_setting_info *info);
int skiff_transport_at(const skiff_settings *settings, size_t index, skiff_transport_info *info);

/* ---- Memory -------------------------------------------------------------------------------- */

/* Allocates zeroed, page-aligned memory that peers on this host can map, and so access with plain
 * loads and stores. A forked child gets a private copy. */
int skiff_alloc(size_t length, void **memory);
/* Frees that memory. Its pages remain until the last window on them has been released. */
int skiff_free(void *memory);

/* Promises that the memory will be neither freed nor mapped anew until skiff_unpin. A network card
 * can then keep it registered from one transfer to the next, as it does memory from skiff_alloc. */
int skiff_pin(const void *memory, size_t length, skiff_pinned **pinned);
/* Transfers that are under way go on. It accepts NULL. */
void skiff_unpin(skiff_pinned *pinned);

enum skiff_memory_kind { SKIFF_HOST, SKIFF_CUDA, SKIFF_OPENCL };

/* As a place's stream, this says that there is no queued work to wait for. */
#define SKIFF_NO_STREAM ((void *)-1)

/* A place says that an address refers to device memory. For SKIFF_CUDA the address is a device
 * pointer of the primary context. For SKIFF_OPENCL it is an offset into `buffer`. */
typedef struct skiff_place {
    uint32_t size;
    uint32_t kind; /* a skiff_memory_kind */
    void *buffer;  /* a cl_mem */
    /* A CUstream or a cl_command_queue. Skiff accesses the memory only after the work queued on it
     * has finished. NULL means the legacy default stream for CUDA, and no queue for OpenCL. */
    void *stream;
} skiff_place;

typedef struct skiff_device_info {
    uint32_t size;
    int usable;
    /* Such as "cpu", "cuda:0" or "opencl:0". A kind that has no device has no number: "cuda". */
    char name[SKIFF_MAX_DEVICE];
    uint64_t memory;             /* in bytes */
    char detail[SKIFF_MAX_TEXT]; /* the device's model, or why there is no device */
} skiff_device_info;

/* Lists the devices, which loads their drivers. `index` starts at 0, and ENOENT marks the end. */
int skiff_device_at(size_t index, skiff_device_info *info);
/* Stores the name of the device that holds an address. `name` must have SKIFF_MAX_DEVICE bytes.
 * Fails with EINVAL if no device holds it. */
int skiff_device_of(const skiff_place *place, const void *memory, char *name);
/* Allocates zeroed memory on an accelerator, and fills in `place`. Fails with ENOMEM, or with
 * ENOENT for an unknown device, in which case the error text lists the devices. */
int skiff_device_alloc(const char *device, size_t length, skiff_place *place, void **memory);
int skiff_device_free(const skiff_place *place, void *memory);
/* Copies within this process, and returns when the copy is done. A NULL place is host memory. */
int skiff_device_copy(const skiff_place *target_place, void *target,
                      const skiff_place *source_place, const void *source, size_t length);

/* ---- Connections --------------------------------------------------------------------------- */

/* The flags of skiff_options. */
enum {
    /* For skiff_listen: a client's connect completes only when skiff_accept takes it. A client is
     * refused while `backlog` others are waiting. */
    SKIFF_DEFER_ACCEPT = 1,
    /* For skiff_listen: ignore the address, and listen on a duplicate of `socket`, which is a bound
     * TCP socket. */
    SKIFF_USE_SOCKET = 2,
    /* For skiff_connect: retry after ECONNREFUSED, EHOSTUNREACH or EHOSTDOWN, since the listener
     * may still be starting. At the timeout it fails with ETIMEDOUT, and names the last cause. */
    SKIFF_WAIT_FOR_LISTENER = 4
};

typedef struct skiff_options {
    uint32_t size;
    uint32_t flags;
    const skiff_settings *settings; /* copied by the call; NULL uses skiff_settings_load's */
    uint32_t backlog;
    int socket;
    /* The greeting is the connection's private data, as in rdma_cm: up to SKIFF_MAX_GREETING bytes
     * that go with the handshake. The peer finds them in its skiff_endpoint_info. */
    const void *greeting;
    size_t greeting_length;
} skiff_options;

/* The pointers are valid for as long as the endpoint. */
typedef struct skiff_endpoint_info {
    uint32_t size;
    const char *transport;
    const char *peer_address;
    const char *refused;  /* a line "name: reason" for each transport that was skipped */
    const void *greeting; /* the peer's private data */
    size_t greeting_length;
    const char *workspace; /* the workspace that a daemon assigned; empty with any other peer */
    int encrypted;         /* by default, connections between hosts are */
} skiff_endpoint_info;

/* Listens on "host:port", "[ipv6]:port" or "unix:/path". An empty host means loopback, and port 0
 * picks a free port. `options` may be NULL. Fails with EADDRINUSE if the address is taken, and with
 * ENOTSOCK if the path names a file that is not a socket. */
int skiff_listen(const char *address, const skiff_options *options, skiff_listener **listener);
/* Returns the address for clients to pass to skiff_connect. If the listener is on a wildcard
 * address, this has one of the machine's own addresses instead. */
const char *skiff_listener_address(const skiff_listener *listener);
/* Takes the next client. It skips any that has disconnected without sending a message. May fail
 * with ETIMEDOUT or EINTR. */
int skiff_accept(skiff_listener *listener, double timeout, skiff_endpoint **endpoint);
/* Stops listening. It also shuts down the listener's windows, and the endpoints that were never
 * accepted. May fail with ETIMEDOUT. */
int skiff_listener_timed_shutdown(skiff_listener *listener, double timeout);
int skiff_listener_shutdown(skiff_listener *listener); /* the same, with SKIFF_FOREVER */
int skiff_listener_close(skiff_listener *listener);

/* Connects to a listener. Signals do not interrupt it. Besides ETIMEDOUT, its errors are:
 *   ECONNREFUSED  There is no listener, or it refused the connection.
 *   EKEYREJECTED  The two sides have different keys.
 *   ENODEV        No transport suits both sides.
 *   EHOSTUNREACH  There is no such host, or no route to it.
 *   EMFILE        One of the sides has run out of file descriptors. */
int skiff_connect(const char *address, const skiff_options *options, double timeout,
                  skiff_endpoint **endpoint);
/* These connect in two steps. The first blocks only to resolve a host name. If the second fails
 * with ETIMEDOUT or EINTR, the attempt continues and you may wait again. */
int skiff_connect_start(const char *address, const skiff_options *options,
                        skiff_endpoint **endpoint);
int skiff_connect_wait(skiff_endpoint *endpoint, double timeout);
int skiff_describe(skiff_endpoint *endpoint, skiff_endpoint_info *info);
/* Waits for posted transfers and sent messages to complete, disconnects even if they do not, and
 * then waits until the peer can no longer access the endpoint's own windows. With SKIFF_FOREVER, a
 * posted message waits for buffer space at the peer for as long as the peer keeps receiving.
 * It may fail with ETIMEDOUT, EHOSTDOWN, or the error of a SKIFF_SILENT transfer. */
int skiff_shutdown(skiff_endpoint *endpoint, double timeout);
/* Shuts the endpoint down and frees it. It also returns the error of any completion that was never
 * polled. */
int skiff_close(skiff_endpoint *endpoint);

/* ---- Windows ------------------------------------------------------------------------------- */

/* A window's access rights. */
enum { SKIFF_READABLE = 1, SKIFF_WRITABLE = 2 };

/* The flags of skiff_window_spec. */
enum {
    SKIFF_FIXED_OFFSET = 1, /* place the window at `offset`; not for a listener's windows */
    SKIFF_FILE_BACKED = 2   /* the memory is a shared mapping of `file` at `file_offset` */
};

#define SKIFF_AUTO_OFFSETS UINT64_C(0x4000000000000000)     /* automatic offsets start here */
#define SKIFF_LISTENER_OFFSETS UINT64_C(0x6000000000000000) /* a fixed window must end by here */

typedef struct skiff_window_spec {
    uint32_t size;
    uint32_t flags;
    void *memory;
    uint64_t length;
    uint32_t access;
    int file; /* lets peers on this host map the window; keep it open until `release` runs */
    uint64_t file_offset;
    uint64_t offset;
    const char *name;  /* optional */
    const char *dtype; /* optional, such as "float32"; fused operations must then use that type */
    uint32_t itemsize; /* these three go with `dtype`, and describe an array */
    uint32_t ndim;
    const uint64_t *shape;
    /* Called once, from any thread, when no peer can access the memory any more. It must not block,
     * and may call nothing in Skiff except skiff_free. It is not called if registration fails. */
    void (*release)(void *context);
    void *context;
    const skiff_place *place; /* NULL for host memory; its stream must outlive the window */
    /* In bytes, for an array whose axes are permuted, as a transpose's are. The elements must fill
     * the memory without gaps. NULL means C order. */
    const int64_t *strides;
} skiff_window_spec;

/* Describes the zeroed window that SKIFF_ALLOCATE asks the peer to create. */
typedef struct skiff_allocation {
    uint32_t size;
    uint32_t itemsize, ndim;
    const uint64_t *shape;
    const char *dtype;
    const char *device; /* NULL means "cpu" */
    const char *name;   /* a window without a name is freed when this endpoint disconnects */
} skiff_allocation;

/* How plain writes and reads reach a remote window. */
enum skiff_path {
    SKIFF_PATH_FRAMES, /* as protocol messages, which Skiff applies in the owner's process */
    SKIFF_PATH_NATIVE, /* by the transport's own RMA, such as RDMA or cross-memory attach */
    SKIFF_PATH_MAPPED  /* by loads and stores to a mapping, or by CUDA IPC */
};

typedef struct skiff_remote_info {
    uint32_t size;
    uint32_t access;
    uint64_t id; /* never reused on this endpoint */
    uint64_t offset, length;
    uint32_t path;           /* a skiff_path */
    uint32_t itemsize, ndim; /* a window without a dtype has one dimension, of bytes */
    uint64_t shape[SKIFF_MAX_DIMS];
    char name[SKIFF_MAX_NAME];
    char dtype[SKIFF_MAX_DTYPE];
    char device[SKIFF_MAX_DEVICE];
    char path_name[32];
    char path_reason[SKIFF_MAX_TEXT]; /* why each faster path could not be used */
    int64_t strides[SKIFF_MAX_DIMS];  /* in bytes */
} skiff_remote_info;

/* Registers a window for this endpoint's peer. It does not wait for the peer, which learns of the
 * window before it sees anything that is issued later. Fails with EEXIST if the name is taken, and
 * with EADDRINUSE if the offsets are. */
int skiff_register(skiff_endpoint *endpoint, const skiff_window_spec *spec, skiff_window **window);
/* Registers a window for all present and future peers of the listener, accepted or not. */
int skiff_listener_register(skiff_listener *listener, const skiff_window_spec *spec,
                            skiff_window **window);
/* These register `count` windows, or after a failure none. A peer's skiff_remote_find_all sees all
 * of them at once. */
int skiff_register_all(skiff_endpoint *endpoint, const skiff_window_spec *specs, size_t count,
                       skiff_window **windows);
int skiff_listener_register_all(skiff_listener *listener, const skiff_window_spec *specs,
                                size_t count, skiff_window **windows);
uint64_t skiff_window_offset(const skiff_window *window);
/* Waits for a notification (see SKIFF_NOTIFY), and consumes it. May fail with ETIMEDOUT or EINTR,
 * and fails with ESTALE once the window has been shut down. */
int skiff_window_wait(skiff_window *window, double timeout);
/* The same, but it returns 1 and stores the notification's tag if that has one. */
int skiff_window_wait_tag(skiff_window *window, double timeout, uint64_t *tag);
/* To withdraw a window is to deregister it gracefully. This refuses new transfers, and waits until
 * each peer has finished those that it had already issued and has given up its access. After
 * ETIMEDOUT or EINTR those transfers continue, and you may call it again. */
int skiff_window_withdraw(skiff_window *window, double timeout);
/* Starts to withdraw windows of one owner, so that peers see them all go at once. It does not wait:
 * follow it with skiff_window_withdraw or skiff_window_shutdown for each. */
int skiff_window_withdraw_all(skiff_window *const *windows, size_t count);
/* Like skiff_window_withdraw, but signals do not interrupt it, and at the timeout it fails the
 * unfinished transfers. It returns ETIMEDOUT only if a peer can still access the memory. */
int skiff_window_shutdown(skiff_window *window, double timeout);
int skiff_window_close(skiff_window *window);

/* Looks up one of the peer's windows by name, and waits for it to be registered. May fail with
 * ETIMEDOUT or EINTR. With a timeout of 0 it fails with ENOENT instead, but first asks the peer
 * whether it has announced more windows. That wait ends once none has arrived for a second. */
int skiff_remote_find(skiff_endpoint *endpoint, const char *name, double timeout,
                      skiff_remote_info *info);
/* Like skiff_remote_find, for all the windows whose names start with `prefix`. It returns their
 * number, and stores the first `capacity` of their offsets in ascending order. */
int64_t skiff_remote_find_all(skiff_endpoint *endpoint, const char *prefix, double timeout,
                              uint64_t *offsets, size_t capacity);
/* Waits for the peer to announce the window that starts at `offset`. May fail with ETIMEDOUT or
 * EINTR. */
int skiff_remote_await(skiff_endpoint *endpoint, uint64_t offset, double timeout,
                       skiff_remote_info *info);
/* Lists the peer's windows in order of offset. `index` starts at 0, and ENOENT marks the end. */
int skiff_remote_at(skiff_endpoint *endpoint, size_t index, skiff_remote_info *info);
/* Finds the window that contains `offset`, and stores its access rights and the number of bytes
 * from `offset` to its end. Fails with ENXIO if there is none. */
int skiff_remote_span(skiff_endpoint *endpoint, uint64_t offset, uint64_t *length,
                      uint32_t *access);

/* ---- Transfers ----------------------------------------------------------------------------- */

/* A transfer's opcode. The names in backquotes are fields of skiff_transfer. */
enum skiff_kind {
    /* Copies from `local` to the window. With an `op`: remote = op(remote, operand * local). */
    SKIFF_WRITE = 1,
    /* Copies from the window to `local`. */
    SKIFF_READ,
    /* Reduces the elements by `op`, and stores 8 bytes at `local`: an int64_t, a uint64_t or a
     * double, depending on `type`. */
    SKIFF_REDUCE,
    /* Adds `operand` to one element, and stores its old value at `local`. */
    SKIFF_FETCH_ADD,
    /* Replaces one element with `operand` if its bits equal `expected`, and stores its old value at
     * `local`. */
    SKIFF_COMPARE_SWAP,
    /* Stores the 8 bytes of `operand` at `offset`, atomically. */
    SKIFF_SIGNAL,
    /* Completes when all earlier transfers have. If `local` is set, it then stores the 8 bytes of
     * `expected` there. */
    SKIFF_FENCE,
    /* Like SKIFF_FENCE, but for the transfers that the peer has issued by the time it receives this
     * one. If `length` is 8, the peer then also stores `operand` at `offset`. Later transfers do
     * not wait for it. */
    SKIFF_FENCE_PEER,
    /* Sends one message. While it waits for buffer space at the peer, RMA may overtake it. */
    SKIFF_SEND,
    /* Receives one message. If that is too long, it fails with EMSGSIZE, leaves the message queued,
     * and reports the message's size as its length. */
    SKIFF_RECV,
    /* Runs the kernel in `call` on the peer's windows. */
    SKIFF_LAUNCH,
    /* Runs the steps of `chain`. It stops at a step that fails, and returns that step's error. */
    SKIFF_CHAIN,
    /* To leave a chain is to install it at the peer as a triggered chain, which runs whenever a
     * notification arrives there. It runs `operand` times, or with 0 until skiff_chain_recall. */
    SKIFF_LEAVE,
    /* Has the peer create the window in `allocation`, and stores its offset, 8 bytes, at `local`.
     * May fail with EDQUOT or ENOMEM. */
    SKIFF_ALLOCATE,
    /* Frees a window that SKIFF_ALLOCATE created. */
    SKIFF_DEALLOCATE,
    /* Runs the transfers of `batch`, and then its notifications. It fails with EINVAL, and moves
     * nothing, if the result would depend on their order. */
    SKIFF_BATCH
};

enum skiff_op { SKIFF_COPY, SKIFF_SUM, SKIFF_PROD, SKIFF_MIN, SKIFF_MAX };

enum skiff_type {
    SKIFF_BYTES,
    SKIFF_INT8, SKIFF_INT16, SKIFF_INT32, SKIFF_INT64,
    SKIFF_UINT8, SKIFF_UINT16, SKIFF_UINT32, SKIFF_UINT64,
    SKIFF_FLOAT32, SKIFF_FLOAT64, SKIFF_FLOAT16, SKIFF_BFLOAT16,
    SKIFF_FLOAT8_E4M3FN, SKIFF_FLOAT8_E5M2 /* these can be converted, but not computed with */
};

/* The flags of skiff_transfer. */
enum {
    SKIFF_NOTIFY = 1,     /* write: afterwards, add one to the window's count of notifications */
    SKIFF_SCALED = 2,     /* write with an op: scale by `operand`, which otherwise counts as 1 */
    SKIFF_ROUND_TRIP = 4, /* fence: always contact the peer, which then knows all our windows */
    SKIFF_SILENT = 8,     /* skiff_post: make no completion; the next fence reports a failure */
    SKIFF_UNBOUNDED = 16, /* skiff_post: exceed queue_depth instead of failing with EAGAIN */
    SKIFF_AWAITED = 32,   /* skiff_post: a hint that skiff_request_wait follows at once */
    SKIFF_TAGGED = 64,    /* with SKIFF_NOTIFY: the notification carries `tag` */
    SKIFF_NARROW = 128    /* write or read: allow a conversion that rounds; see `local_type` */
};

/* One element. Set the member that matches the type; the bits of a 16-bit float go in u16. */
typedef union skiff_scalar {
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
} skiff_scalar;

/* Describes strided or scattered data on one side of a transfer. For each entry of `starts`, and
 * then for each index within `counts` in C order, there are `block` bytes at
 *     base + start + index[0] * strides[0] + ... + index[ndim - 1] * strides[ndim - 1].
 * The base is the transfer's `local` or `offset`. Starts and strides are in bytes, and may be zero
 * or negative. The two sides need only have the same total length. The call copies the arrays. */
typedef struct skiff_layout {
    uint32_t size;
    uint32_t ndim;
    uint64_t block;
    const uint64_t *counts;
    const int64_t *strides;
    const int64_t *starts; /* NULL means a single start, 0 */
    uint64_t start_count;
} skiff_layout;

/* One argument of a kernel. A number goes in `value`. A pointer is a position in one of the peer's
 * windows, given by `window` and `offset` as in skiff_transfer. */
typedef struct skiff_argument {
    uint64_t window, offset;
    skiff_scalar value;
} skiff_argument;

/* A kernel with its arguments, which Skiff copies. In a write or a read, the kernel's first two
 * parameters are the destination and the source. Those set the element types, and have no entries
 * in `arguments`. */
typedef struct skiff_call {
    uint32_t size;
    uint32_t argument_count;
    skiff_kernel *kernel;
    const skiff_argument *arguments;
    /* For a launch: the number of work-items (not groups) in each dimension. A 0 after the first
     * counts as 1. If all are 0, there is one work-item for each element from the first pointer to
     * the end of its window. So if a count n may be 0, give n and 1. */
    uint64_t count[3];
    uint32_t group[3];     /* for a launch of a CUDA or OpenCL kernel: the work-group size, or 0 */
    uint32_t shared_bytes; /* for a launch of CUDA C: the size of dynamic shared memory */
    uint64_t *produced;    /* for a read, optional: receives how many elements a filter kept */
} skiff_call;

typedef struct skiff_transfer {
    uint32_t size;
    uint32_t kind; /* a skiff_kind */
    uint32_t flags;
    uint16_t op, type; /* a skiff_op and a skiff_type */
    uint64_t window;   /* an id from skiff_remote_info, or 0 for the window that holds `offset` */
    uint64_t offset;   /* among all the peer's offsets; a transfer must stay within one window */
    uint64_t length;   /* the total number of bytes on the window's side */
    void *local;
    const skiff_layout *local_layout, *remote_layout; /* NULL means contiguous */
    skiff_scalar operand, expected;
    void *cookie;             /* returned in the skiff_completion */
    const skiff_place *place; /* for a write or a read: where `local` is; NULL for host memory */
    const skiff_call *call;
    skiff_chain *chain;
    const skiff_allocation *allocation;
    /* For a write or a read, the local data's type if it differs from `type`. Both must be floats
     * of 32 bits or fewer. The narrower one travels. */
    uint64_t local_type;
    uint64_t tag;
    skiff_batch *batch;
} skiff_transfer;

typedef struct skiff_completion {
    void *cookie;
    int64_t result; /* the length, or a negative errno value */
} skiff_completion;

/* Transfers take effect in the order in which they were issued, and complete when their bytes are
 * visible at the target. These errors leave the target unchanged and the endpoint usable:
 *   ENXIO       The range is not inside one window.
 *   EPERM       The window's access rights forbid the transfer.
 *   ESTALE      The window has been closed.
 *   EPROTOTYPE  The element type is not the window's, or cannot be converted as asked.
 *   ENOSPC      The peer would have more than SKIFF_MAX_TAGS of our tags unread.
 *   EINVAL      The transfer is malformed.
 *   ENOEXEC     A kernel did not compile. The error text has the compiler's log.
 * EIO means that a device or a kernel failed, and leaves the destination undefined. */

/* Runs a transfer, and blocks until it completes. Signals do not interrupt it. After ETIMEDOUT the
 * transfer has been cancelled. */
int skiff_run(skiff_endpoint *endpoint, const skiff_transfer *transfer, double timeout);

/* Starts a transfer without waiting. Fails with EAGAIN while queue_depth others are incomplete or
 * have not been polled. If `request` is NULL, skiff_poll reports the completion. Otherwise it
 * receives a request that you must free, or NULL if the transfer has already succeeded. A
 * SKIFF_RECV always gets a request. */
int skiff_post(skiff_endpoint *endpoint, const skiff_transfer *transfer, skiff_request **request);
/* Waits for completions, and returns how many it stored: 0 at the timeout. May fail with EINTR. */
int skiff_poll(skiff_endpoint *endpoint, skiff_completion *completions, int capacity,
               double timeout);

/* Waits for the transfer, and returns its result. After ETIMEDOUT or EINTR it is still pending. */
int skiff_request_wait(skiff_request *request, double timeout);
/* Returns whether the transfer has completed. It makes no progress and no system call. */
int skiff_request_done(const skiff_request *request);
uint64_t skiff_request_length(const skiff_request *request);
/* Cancels the transfer, after which nothing accesses its buffer. Returns its result, which is
 * ECANCELED unless it had completed. A transfer that has started may still take effect, in whole or
 * in part, but a message is never lost or delivered in part.
 *
 * Cancelling one of these after it has started may close the endpoint:
 * - a write of 4 MiB or more, or of more than 1 MiB from a device;
 * - on rdma and ucx, a plain transfer of more than 1 KiB that does not complete within 10 ms. */
int skiff_request_cancel(skiff_request *request);
/* Returns non-zero while a fused write, alone or in a chain, has started but not completed.
 * Cancelling it then may leave it partly applied. The number keeps changing for as long as the peer
 * keeps receiving the data. */
uint64_t skiff_request_fused_progress(skiff_request *request);
/* Frees the request, and cancels it if it is pending. A request may outlive its endpoint. */
void skiff_request_free(skiff_request *request);

/* Short forms of skiff_run, without a timeout. */
int skiff_write(skiff_endpoint *endpoint, uint64_t offset, const void *data, uint64_t length);
int skiff_read(skiff_endpoint *endpoint, uint64_t offset, void *data, uint64_t length);
int skiff_signal(skiff_endpoint *endpoint, uint64_t offset, uint64_t value);
int skiff_fence(skiff_endpoint *endpoint);

/* The fast path for a small SKIFF_WRITE or SKIFF_READ of host memory. If the window is mapped and
 * the endpoint is idle, it copies with plain loads and stores. It never waits. In every other case,
 * bad arguments included, it does nothing and fails with EAGAIN, without an error text. Then fall
 * back to skiff_write or skiff_read. */
int skiff_try_copy(skiff_endpoint *endpoint, unsigned kind, uint64_t offset, void *local,
                   uint64_t length);

/* The fast path for posting many small writes over a socket. To join a write is to coalesce it with
 * an earlier one. `request` must be a plain write of at most 1 KiB that has not been sent yet, and
 * `transfer` another such write to the same window. Its bytes are copied, and `request` then covers
 * both writes: they complete, fail or are cancelled together. In every other case this does nothing
 * and fails with EAGAIN, without an error text. Then fall back to skiff_post. */
int skiff_try_join(skiff_request *request, const skiff_transfer *transfer);

/* These send and receive whole messages. Messages that arrived before the peer disconnected can
 * still be received. */
int skiff_send(skiff_endpoint *endpoint, const void *data, uint64_t length, double timeout);
int skiff_recv(skiff_endpoint *endpoint, void *data, uint64_t capacity, double timeout,
               uint64_t *length);

/* These treat the message queue as a stream of bytes. Do not mix them with whole messages on one
 * endpoint. Each waits for all `length` bytes. If a timeout, a signal or a disconnection comes
 * first, it returns the number of bytes so far, or the error if there were none. */
int64_t skiff_stream_send(skiff_endpoint *endpoint, const void *data, uint64_t length,
                          double timeout);
int64_t skiff_stream_recv(skiff_endpoint *endpoint, void *data, uint64_t length, double timeout);

/* ---- Kernels ------------------------------------------------------------------------------- */

enum skiff_language {
    /* `code` is a loop body for element `i`, in the subset that C, CUDA C and OpenCL C share. */
    SKIFF_PORTABLE,
    /* For these three, `code` is a whole program that contains the kernel. */
    SKIFF_CUDA_C,
    SKIFF_OPENCL_C,
    SKIFF_OPENCL_BINARY,
    /* The kernel is a function that the peer has passed to skiff_install. */
    SKIFF_INSTALLED
};

typedef struct skiff_kernel_spec {
    uint32_t size;
    uint32_t language; /* a skiff_language */
    /* Such as "float* dst, float a". For CUDA C and OpenCL C, NULL takes them from the source. */
    const char *parameters;
    const char *name;     /* of the kernel in a whole program, or of the installed function */
    const char *preamble; /* for SKIFF_PORTABLE, optional: functions and constants for the body */
    const void *code;
    size_t code_length;
} skiff_kernel_spec;

/* The flags of skiff_parameter_info. */
enum { SKIFF_POINTER = 1, SKIFF_CONST = 2 };

typedef struct skiff_parameter_info {
    uint32_t size;
    uint32_t type; /* a skiff_type; SKIFF_BYTES for a pointer to any other type */
    uint32_t flags;
    const char *name; /* valid for as long as the kernel */
} skiff_parameter_info;

/* Defines a kernel without compiling it: each peer compiles it at its first use. Fails with EINVAL
 * for a bad parameter list, and the error text says what is wrong. */
int skiff_kernel_new(const skiff_kernel_spec *spec, skiff_kernel **kernel);
/* Lists the kernel's parameters. `index` starts at 0, and ENOENT marks the end. */
int skiff_kernel_parameter(const skiff_kernel *kernel, size_t index, skiff_parameter_info *info);
/* Returns whether the kernel is a filter, so that a read through it may return fewer elements. */
int skiff_kernel_filters(const skiff_kernel *kernel);
/* Frees the handle. Transfers and chains that use the kernel are not affected. */
void skiff_kernel_free(skiff_kernel *kernel);

/* An installed function processes `count` elements, starting at element `first`. arguments[k] is
 * the value of a pointer parameter, or the address of a number. In a write or a read, the first two
 * already point at element `first`. It returns `count`, or a negative errno value. A filter instead
 * returns how many elements it has packed into its first parameter. */
typedef int64_t skiff_function(void *context, void *const *arguments, uint64_t first,
                               uint64_t count);

/* Lets every peer of this process run `function` on windows in host memory, even if allow_kernels
 * is off. Fails with EEXIST if the name is taken. */
int skiff_install(const char *name, const char *parameters, skiff_function *function,
                  void *context);
/* Removes an installed function, and waits for the calls to it that are in progress. */
int skiff_uninstall(const char *name);
/* Of the kernels that are now running here for peers, returns the oldest one's age in seconds. */
double skiff_longest_kernel(void);

/* ---- Chains -------------------------------------------------------------------------------- */

/* A chain is a list of transfers, its steps, that are submitted as one. Run it with SKIFF_CHAIN as
 * often as you like, or install it at the peer as a triggered chain with SKIFF_LEAVE. */

/* Describes a step of a triggered chain in which the peer writes to, or reads from, a third
 * process. */
typedef struct skiff_forward {
    uint32_t size;
    /* Our endpoint to the third process, whose window must be registered with a listener. NULL
     * means that this process is the target. */
    skiff_endpoint *third;
    const char *address;     /* where the peer connects to it; NULL means the address we used */
    uint64_t window, offset; /* the peer's own memory, which replaces the transfer's `local` */
} skiff_forward;

int skiff_chain_new(skiff_endpoint *endpoint, skiff_chain **chain);
/* Adds a launch, a batch, or any transfer on a window. The transfer is checked and copied now, but
 * its buffer is used each time the chain runs. A triggered chain may contain only launches, empty
 * writes that notify, and the two kinds of step below. */
int skiff_chain_add(skiff_chain *chain, const skiff_transfer *transfer);
/* Adds a step in which the peer waits for a notification on its window, and consumes it. A
 * triggered chain must start with such a step. If the chain also uses that window, each write to
 * the window is held back until the chain has finished with the previous one. */
int skiff_chain_add_wait(skiff_chain *chain, uint64_t window, uint64_t offset);
/* Adds a step in which the peer issues `transfer` to the process that `forward` names. */
int skiff_chain_add_forward(skiff_chain *chain, const skiff_forward *forward,
                            const skiff_transfer *transfer);
/* Waits until the triggered chain has run `times` times in total, or has stopped. Returns how often
 * it has run, or the error that stopped it. May fail with ETIMEDOUT or EINTR. */
int64_t skiff_chain_wait(skiff_chain *chain, uint64_t times, double timeout);
/* To recall a triggered chain is to cancel it. The peer stops it after its current step or, if a
 * notifying write has already arrived for it, once it has used that write. Closing the endpoint
 * stops it in the same way. */
int skiff_chain_recall(skiff_chain *chain);
/* Frees the chain, and recalls it if it is installed. Runs that have been posted continue. A chain
 * may outlive its endpoint. */
void skiff_chain_free(skiff_chain *chain);

/* ---- Batches ------------------------------------------------------------------------------- */

/* A batch is a set of up to SKIFF_MAX_BATCH writes and reads with no order among them. Run it with
 * SKIFF_BATCH as often as you like. No transfer may read bytes that one writes. Several may write
 * the same bytes only if all have the same `op`, or all copy the same source. */

int skiff_batch_new(skiff_endpoint *endpoint, skiff_batch **batch);
/* Adds a write, a read, or with SKIFF_BATCH all that another batch has. The transfer is checked and
 * copied now, but its buffer is used each time the batch runs. A notification is sent only after
 * the whole batch has succeeded. */
int skiff_batch_add(skiff_batch *batch, const skiff_transfer *transfer);
/* Frees the batch. Runs that have been posted continue. A batch may outlive its endpoint. */
void skiff_batch_free(skiff_batch *batch);

/* ---- On a CUDA stream ---------------------------------------------------------------------- */

/* These calls take effect after the earlier work of `stream`, a CUstream, and its later work waits
 * for them. They return at once, and may be captured in a CUDA graph. NULL is the legacy default
 * stream of the buffer's or the window's device, or else of the thread's current context.
 *
 * `timeout` counts from when the stream reaches the call. After it, or after any failure, the
 * stream goes on, and the endpoint's next transfer, fence or close returns the error. For a
 * timeout that is ETIME. */

/* Enqueues a write, a read or a batch. A fence waits for it, unless it is in a graph. It must not
 * write a byte twice, except by its `op`. The stream of a buffer's place is ignored.
 *
 * `release`, which may be NULL, is called once the buffers will not be used again: in a graph, after
 * that has been destroyed. It may run on any thread, and must neither block nor call Skiff or CUDA.
 * It is not called if this call fails. */
int skiff_enqueue(skiff_endpoint *endpoint, const skiff_transfer *transfer, void *stream,
                  double timeout, void (*release)(void *context), void *context);
/* Makes the stream take one of the window's notifications, and drop its tag. The window's next wait
 * also returns a failure. */
int skiff_window_enqueue_wait(skiff_window *window, void *stream, double timeout);

/* ---- Event loops --------------------------------------------------------------------------- */

/* The bits of an endpoint's or a listener's state. */
enum {
    SKIFF_CONNECTED = 1, /* the endpoint has connected; this bit then stays set */
    SKIFF_CAN_RECV = 2,  /* a message is waiting; for a listener, skiff_accept would not block */
    SKIFF_CAN_SEND = 4,  /* the peer has buffer space for messages */
    SKIFF_CAN_POLL = 8,  /* a completion is waiting */
    SKIFF_ENDED = 16     /* the connection has been closed or has failed */
};

/* Processes whatever has arrived, and returns the state. */
unsigned skiff_state(skiff_endpoint *endpoint);
/* Returns a file descriptor that is readable while the state has SKIFF_CAN_RECV, SKIFF_CAN_POLL or
 * SKIFF_ENDED. The endpoint owns it: poll it, but do not read or close it. */
int skiff_descriptor(skiff_endpoint *endpoint);

/* The flags of skiff_watch. */
enum {
    /* The watcher counts as a blocked call, so the endpoint fails if the peer stops responding. */
    SKIFF_WATCH_WAITING = 1,
    /* Makes back-to-back blocking calls cheaper. After them, a callback may be 2 ms late. */
    SKIFF_WATCH_LENIENT = 2
};

/* A watcher's callback is called once at the start, and then whenever a wait might be over: the
 * state has changed, a request has completed, or a window or a notification has arrived. Callbacks
 * for one object never overlap. They run on any thread with a lock held, so they must not block or
 * call Skiff. */
typedef void skiff_callback(void *context, unsigned state);

int skiff_watch(skiff_endpoint *endpoint, unsigned flags, skiff_callback *callback, void *context,
                skiff_watcher **watcher);
int skiff_listener_watch(skiff_listener *listener, skiff_callback *callback, void *context,
                         skiff_watcher **watcher);
/* Frees the watcher. No callback runs after this returns. A watcher may outlive what it watches. */
void skiff_unwatch(skiff_watcher *watcher);

/* ---- Counters ------------------------------------------------------------------------------ */

typedef struct skiff_counters {
    uint32_t size;
    uint64_t writes, reads, fused, atomics; /* transfers issued here; reductions count as fused */
    uint64_t bytes_written, bytes_read;
    uint64_t mapped, native, framed; /* the same transfers, by skiff_path */
    uint64_t served;                 /* the peer's requests that were applied here */
    uint64_t messages_sent, messages_received;
    uint64_t frames_sent, frames_received;
    uint64_t link_bytes_sent, link_bytes_received;
    uint64_t native_requests; /* RDMA work requests, or UCX puts and gets */
    uint64_t launches, chains; /* a batch counts as a chain */
    uint64_t striped; /* payloads sent or received over several streams */
    uint64_t failed;  /* transfers issued here that failed or were cancelled */
    uint64_t refused; /* the peer's requests that got an error response */
    uint64_t kept;    /* the bytes that now count against peer_memory */
    uint64_t registrations; /* of memory with a network card, for any purpose */
    uint64_t work_requests; /* all that were given to the card to send, frames included */
} skiff_counters;

typedef struct skiff_listener_counters {
    uint32_t size;
    uint64_t peers, total_peers; /* peers connected now, accepted or not; and all there have been */
    uint64_t turned_away;        /* connections whose handshake failed, as with a wrong key */
    uint64_t windows;            /* the listener's own, and those that peers have allocated */
    uint64_t allocated;          /* the bytes that now count against memory_quota */
} skiff_listener_counters;

/* Counts the objects that this process holds now, for finding leaks. */
typedef struct skiff_resources {
    uint32_t size;
    int64_t listeners, endpoints, connections, windows, remote_windows, requests, allocations;
    int64_t device_allocations, kernels, chains;
} skiff_resources;

int skiff_stats(skiff_endpoint *endpoint, skiff_counters *counters);
/* `sums` receives the totals over all the listener's peers, past and present, of which only `kept`
 * can decrease. Either `sums` or `counters` may be NULL. */
int skiff_listener_stats(skiff_listener *listener, skiff_counters *sums,
                         skiff_listener_counters *counters);
int skiff_live_resources(skiff_resources *resources);

#ifdef __cplusplus
}
#endif

/* ---- How SKIFF_INIT works. Names that end in _ are not part of the API. -------------------- */

#ifndef __cplusplus

/* ISO C requires an argument for "...", so a call without fields goes to a separate macro. */
#define SKIFF_INIT_(...) \
    SKIFF_CHOOSE_(SKIFF_SECOND_(__VA_ARGS__, SKIFF_IF_NO_FIELDS_, ~), SKIFF_FIELDS_, ~)(__VA_ARGS__)
#define SKIFF_CHOOSE_(...) SKIFF_SECOND_(__VA_ARGS__)
#define SKIFF_SECOND_(first, second, ...) second
#define SKIFF_IF_NO_FIELDS_ ~, SKIFF_NO_FIELDS_
#define SKIFF_NO_FIELDS_(type) ((type){.size = sizeof(type)})
#define SKIFF_FIELDS_(type, ...) ((type){.size = sizeof(type), __VA_ARGS__})

#else

/* C++ has no designators before C++20, and then none that are nested or out of order. So each
 * `.field = value` becomes an assignment, and the extra commas supply empty ones. */
#define SKIFF_INIT_(...) SKIFF_FIELDS_(__VA_ARGS__, , , , , , , , , , , , , , , , , , , , , , )
#define SKIFF_FIELDS_(type, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, more, ...) \
    skiff_init_<type>(skiff_struct_, [&](type &skiff_struct_) {                                    \
        static_assert(sizeof #more == 1, "SKIFF_INIT takes at most 20 fields");                    \
        SKIFF_SET_(a, b, c, d), SKIFF_SET_(e, f, g, h), SKIFF_SET_(i, j, k, l);                    \
        SKIFF_SET_(m, n, o, p), SKIFF_SET_(q, r, s, t);                                            \
    })
#define SKIFF_SET_(a, b, c, d)                                                 \
    (void)(skiff_struct_ a), (void)(skiff_struct_ b), (void)(skiff_struct_ c), \
        (void)(skiff_struct_ d)

extern "C++" {
#include <type_traits>

/* Within SKIFF_INIT the lambda's parameter hides this name, which is how nesting is detected. */
inline void skiff_struct_() {}

template <class Struct, class Outer, class Assign>
Struct &skiff_init_(Outer &, Assign assign, Struct &&value = Struct()) {
    static_assert(std::is_function<Outer>::value,
                  "in C++ a nested SKIFF_INIT would be destroyed too soon; put it in a variable");
    value.size = sizeof value;
    assign(value);
    return value;
}
}

#endif
#endif
