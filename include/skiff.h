/* Skiff: read, write and compute on memory in another process or machine.
 *
 * Conventions
 * - A call returns 0 or a count, or a negative errno value. skiff_last_error() then gives this
 *   thread the cause and the remedy.
 * - A timeout is in seconds: 0 polls, SKIFF_FOREVER waits while the peer lives.
 * - A struct that starts with `size` may grow. Zero it and set `size`, as SKIFF_INIT does.
 * - Every call is thread-safe. The calls named *_close and *_free end the handle: to stop other
 *   threads that use it, call *_shutdown first, and close once they have returned.
 * - Shutting down or closing a window, a listener or an endpoint gives 0 only when no peer can read
 *   or write its windows any more, and their `release` has run. After ETIMEDOUT the memory is in use
 *   until `release` runs, and another *_shutdown waits again. *_close waits while the peer lives,
 *   but not at all after a *_shutdown or a withdrawal. It ends the handle whatever it returns.
 * - exit() waits for what was posted or sent, while the peer makes progress. It reports on stderr
 *   what cannot land. The buffers must last until then, which those on main's stack do not.
 * - In a forked child inherited handles give -EBADF, and closing them is harmless.
 *
 * Errors that any call on an endpoint may give
 *   ECONNRESET  the peer closed or died       EHOSTDOWN  probes unanswered for peer_timeout
 *   EBADF       shut down, or inherited       ENOTCONN   still connecting
 *   EPROTO      the peer broke the protocol   ECONNABORTED  a started transfer was cancelled
 */
#ifndef SKIFF_H
#define SKIFF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SKIFF_FOREVER (-1.0)
#define SKIFF_INIT(type, ...) ((type){.size = sizeof(type), __VA_ARGS__})

enum {
    SKIFF_MAX_DIMS = 32,
    SKIFF_MAX_STARTS = 1 << 24,
    SKIFF_MAX_NAME = 256,   /* the text limits include the final NUL */
    SKIFF_MAX_DTYPE = 2048,
    SKIFF_MAX_TEXT = 512,
    SKIFF_MAX_GREETING = 64,
    SKIFF_MAX_DEVICE = 32,
    SKIFF_MAX_PARAMETERS = 32,
    SKIFF_MAX_CODE = 1 << 28,
    SKIFF_MAX_STEPS = 128
};

typedef struct skiff_settings skiff_settings;
typedef struct skiff_listener skiff_listener;
typedef struct skiff_endpoint skiff_endpoint;
typedef struct skiff_window skiff_window;
typedef struct skiff_request skiff_request;
typedef struct skiff_watcher skiff_watcher;
typedef struct skiff_kernel skiff_kernel;
typedef struct skiff_chain skiff_chain;

const char *skiff_version(void);
const char *skiff_last_error(void);

/* ---- Settings ------------------------------------------------------------------------------ */

typedef struct skiff_setting_info {
    uint32_t size;
    const char *name, *type, *default_value, *help;
    const char *value;  /* in canonical spelling; lasts until the settings change */
    const char *source; /* "default", "argument", "SKIFF_NAME" or "FILE:LINE" */
} skiff_setting_info;

typedef struct skiff_transport_info {
    uint32_t size;
    int usable;
    const char *name;
    char detail[SKIFF_MAX_TEXT]; /* what it offers, or why it is unusable */
} skiff_transport_info;

/* Reads the defaults, the file and the environment. EINVAL names an unknown or bad setting. */
int skiff_settings_load(skiff_settings **settings);
int skiff_settings_set(skiff_settings *settings, const char *name, const char *value);
/* The canonical text (lists have commas and no spaces), or NULL for an unknown name. */
const char *skiff_settings_get(const skiff_settings *settings, const char *name);
/* Of an integer, a size, a time in seconds or a boolean; 0 for any other setting or name. */
double skiff_settings_number(const skiff_settings *settings, const char *name);
void skiff_settings_free(skiff_settings *settings);
/* Both count from 0 and give ENOENT past the end. */
int skiff_setting_at(const skiff_settings *settings, size_t index, skiff_setting_info *info);
int skiff_transport_at(const skiff_settings *settings, size_t index, skiff_transport_info *info);

/* ---- Memory -------------------------------------------------------------------------------- */

/* Zeroed, page-aligned memory that peers on this host reach with plain loads and stores. fork gives
 * the child a private copy. */
int skiff_alloc(size_t length, void **memory);
/* The pages stay until the last window on them is released. */
int skiff_free(void *memory);

enum skiff_memory_kind { SKIFF_HOST, SKIFF_CUDA, SKIFF_OPENCL };

#define SKIFF_NO_STREAM ((void *)-1)

/* Says that an address is on a device. For SKIFF_CUDA the address is a device pointer of the
 * primary context; for SKIFF_OPENCL it is an offset into `buffer`. */
typedef struct skiff_place {
    uint32_t size;
    uint32_t kind;
    void *buffer; /* a cl_mem */
    /* A CUstream or a cl_command_queue. Skiff touches the memory only after the work queued on it.
     * NULL is CUDA's legacy default stream, and no queue for OpenCL. */
    void *stream;
} skiff_place;

typedef struct skiff_device_info {
    uint32_t size;
    int usable;
    char name[SKIFF_MAX_DEVICE]; /* "cpu", "cuda:0", "opencl:0"; "cuda" if that kind has none */
    uint64_t memory;
    char detail[SKIFF_MAX_TEXT]; /* the model, or why there is none */
} skiff_device_info;

/* Counts from 0, and gives ENOENT past the end. It loads the drivers. */
int skiff_device_at(size_t index, skiff_device_info *info);
/* Names the device that holds an address, in SKIFF_MAX_DEVICE bytes. EINVAL if none does. */
int skiff_device_of(const skiff_place *place, const void *memory, char *name);
/* Zeroed memory on an accelerator; fills in `place`. ENOENT lists the devices. ENOMEM. */
int skiff_device_alloc(const char *device, size_t length, skiff_place *place, void **memory);
int skiff_device_free(const skiff_place *place, void *memory);
/* Copies within this process, and returns when it is done. A NULL place is host memory. */
int skiff_device_copy(const skiff_place *target_place, void *target,
                      const skiff_place *source_place, const void *source, size_t length);

/* ---- Connections --------------------------------------------------------------------------- */

enum {
    /* A client's connect ends only at skiff_accept, and is refused while `backlog` others wait. */
    SKIFF_DEFER_ACCEPT = 1,
    /* Listen on a duplicate of `socket`, a bound TCP socket. The address is ignored. */
    SKIFF_USE_SOCKET = 2,
    /* For skiff_connect: try again after ECONNREFUSED, EHOSTUNREACH or EHOSTDOWN, as a listener
     * that is still starting gives. At the timeout, ETIMEDOUT names the last cause. */
    SKIFF_WAIT_FOR_LISTENER = 4
};

typedef struct skiff_options {
    uint32_t size;
    uint32_t flags;
    const skiff_settings *settings; /* copied; NULL loads them */
    uint32_t backlog;
    int socket;
    const void *greeting; /* a few bytes that the other side finds in skiff_endpoint_info */
    size_t greeting_length;
} skiff_options;

/* The strings last as long as the endpoint. */
typedef struct skiff_endpoint_info {
    uint32_t size;
    const char *transport;
    const char *peer_address;
    const char *refused; /* one "name: reason" line for each transport passed over */
    const void *greeting;
    size_t greeting_length;
    const char *workspace; /* where a daemon has put us; empty with any other peer */
    int encrypted;         /* as it is by default between hosts */
} skiff_endpoint_info;

/* An address is "host:port", "[ipv6]:port" or "unix:/path". No host means loopback; port 0 picks a
 * free one. `options` may be NULL. EADDRINUSE. ENOTSOCK: another kind of file is at the path. */
int skiff_listen(const char *address, const skiff_options *options, skiff_listener **listener);
/* What a client passes to skiff_connect. For a wildcard it has one of this machine's addresses. */
const char *skiff_listener_address(const skiff_listener *listener);
/* ETIMEDOUT, EINTR. Passes over a client that has gone and left no message. */
int skiff_accept(skiff_listener *listener, double timeout, skiff_endpoint **endpoint);
/* Also shuts down the listener's windows, and the endpoints that were never accepted. ETIMEDOUT. */
int skiff_listener_timed_shutdown(skiff_listener *listener, double timeout);
int skiff_listener_shutdown(skiff_listener *listener); /* with SKIFF_FOREVER */
int skiff_listener_close(skiff_listener *listener);

/* ECONNREFUSED: no listener, or it refused. EKEYREJECTED: the keys differ. ENODEV: no transport
 * suits both sides. EHOSTUNREACH: no such host, or no route. EMFILE: either side is out of
 * descriptors. ETIMEDOUT. It goes on through signals. */
int skiff_connect(const char *address, const skiff_options *options, double timeout,
                  skiff_endpoint **endpoint);
/* The same in two steps. The first blocks only to resolve a host name. After ETIMEDOUT or EINTR
 * from the second the attempt goes on. */
int skiff_connect_start(const char *address, const skiff_options *options,
                        skiff_endpoint **endpoint);
int skiff_connect_wait(skiff_endpoint *endpoint, double timeout);
int skiff_describe(skiff_endpoint *endpoint, skiff_endpoint_info *info);
/* Waits until what was posted or sent has landed, disconnects even if that fails, and waits for the
 * peer to let go of the endpoint's own windows. With SKIFF_FOREVER a posted message may wait for room
 * while the peer goes on receiving. ETIMEDOUT, EHOSTDOWN, or the error of a SKIFF_SILENT transfer.
 * skiff_close also gives that of a completion that was never polled. */
int skiff_shutdown(skiff_endpoint *endpoint, double timeout);
int skiff_close(skiff_endpoint *endpoint);

/* ---- Windows ------------------------------------------------------------------------------- */

enum { SKIFF_READABLE = 1, SKIFF_WRITABLE = 2 };

enum {
    SKIFF_FIXED_OFFSET = 1, /* place the window at `offset` (endpoints only) */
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
    int file; /* borrowed until release; lets peers on this host map the window */
    uint64_t file_offset;
    uint64_t offset;
    const char *name;  /* optional */
    const char *dtype; /* optional: "float32", "int64"...; fused operations must then match it */
    uint32_t itemsize; /* with dtype */
    uint32_t ndim;     /* with dtype; C order */
    const uint64_t *shape;
    /* Called once, from any thread, when no peer can touch the memory any more. It must not block
     * or call Skiff, skiff_free aside. It is not called if registering fails. */
    void (*release)(void *context);
    void *context;
    const skiff_place *place; /* NULL for host memory. Its stream must outlast the window */
} skiff_window_spec;

/* A zeroed window that the peer makes, for SKIFF_ALLOCATE. */
typedef struct skiff_allocation {
    uint32_t size;
    uint32_t itemsize, ndim;
    const uint64_t *shape;
    const char *dtype;
    const char *device; /* NULL means "cpu" */
    const char *name;   /* without one it is freed when this endpoint ends */
} skiff_allocation;

enum skiff_path {
    SKIFF_PATH_FRAMES, /* the owner's engine copies */
    SKIFF_PATH_NATIVE, /* the transport reaches the memory, as cross-memory attach does */
    SKIFF_PATH_MAPPED  /* loads and stores, or CUDA IPC */
};

typedef struct skiff_remote_info {
    uint32_t size;
    uint32_t access;
    uint64_t id; /* never used again on this endpoint */
    uint64_t offset, length;
    uint32_t path;
    uint32_t itemsize, ndim; /* a window without a dtype is one dimension of bytes */
    uint64_t shape[SKIFF_MAX_DIMS];
    char name[SKIFF_MAX_NAME];
    char dtype[SKIFF_MAX_DTYPE];
    char device[SKIFF_MAX_DEVICE];
    char path_name[32];
    char path_reason[SKIFF_MAX_TEXT]; /* why each faster path was refused */
} skiff_remote_info;

/* Does not wait for the peer, which sees the window before anything that is issued later.
 * EEXIST: the name is taken. EADDRINUSE: the offsets are. */
int skiff_register(skiff_endpoint *endpoint, const skiff_window_spec *spec, skiff_window **window);
/* A window for every present and future peer of the listener, accepted or not. */
int skiff_listener_register(skiff_listener *listener, const skiff_window_spec *spec,
                            skiff_window **window);
uint64_t skiff_window_offset(const skiff_window *window);
/* Takes one notification. ETIMEDOUT, EINTR; ESTALE once the window is shut down. */
int skiff_window_wait(skiff_window *window, double timeout);
/* Closes the window to new transfers, and waits for each peer to finish those it has already
 * issued and let go. After ETIMEDOUT or EINTR they go on, and it may be called again. */
int skiff_window_withdraw(skiff_window *window, double timeout);
/* The same, through signals too. At the timeout it refuses the unfinished transfers, and gives
 * ETIMEDOUT only if a peer can still reach the memory. */
int skiff_window_shutdown(skiff_window *window, double timeout);
int skiff_window_close(skiff_window *window);

/* Looks up one of the peer's windows. With timeout 0, a miss first asks the peer whether one is on
 * its way (until none has come for a second) and gives ENOENT. Otherwise ETIMEDOUT, EINTR. */
int skiff_remote_find(skiff_endpoint *endpoint, const char *name, double timeout,
                      skiff_remote_info *info);
/* The window that starts at `offset`, once it has been announced. ETIMEDOUT, EINTR. */
int skiff_remote_await(skiff_endpoint *endpoint, uint64_t offset, double timeout,
                       skiff_remote_info *info);
/* The peer's windows by rising offset; ENOENT past the end. */
int skiff_remote_at(skiff_endpoint *endpoint, size_t index, skiff_remote_info *info);
/* How many bytes the window that holds `offset` has from there on, and its access. ENXIO. */
int skiff_remote_span(skiff_endpoint *endpoint, uint64_t offset, uint64_t *length,
                      uint32_t *access);

/* ---- Transfers ----------------------------------------------------------------------------- */

enum skiff_kind {
    SKIFF_WRITE = 1,    /* with an op: remote = op(remote, operand * local) */
    SKIFF_READ,
    SKIFF_REDUCE,       /* stores 8 bytes at `local`: an int64_t, uint64_t or double, after `type` */
    SKIFF_FETCH_ADD,    /* adds `operand`; stores the old element at `local` */
    SKIFF_COMPARE_SWAP, /* stores `operand` if the bits equal `expected`; old element as above */
    SKIFF_SIGNAL,       /* stores the 8 bytes of `operand` at `offset`, in one piece */
    /* Ends when everything issued before it has landed, then stores the 8 bytes of `expected` at
     * `local`, if that is set. */
    SKIFF_FENCE,
    /* The same for what the peer has issued by the time it hears of this. If `length` is 8 the
     * peer then also stores `operand` at `offset`. Later transfers do not wait for it. */
    SKIFF_FENCE_PEER,
    SKIFF_SEND, /* one message. While it waits for the peer to make room, RMA passes it */
    SKIFF_RECV, /* one message. EMSGSIZE leaves it queued, and reports its size as the length */
    SKIFF_LAUNCH, /* runs `call` on the peer's windows */
    SKIFF_CHAIN,  /* runs the steps of `chain`. One that fails ends it, with that step's error */
    /* Leaves `chain` at the peer, which runs it `operand` times, or with 0 until it is recalled. */
    SKIFF_LEAVE,
    SKIFF_ALLOCATE,  /* stores the new window's offset, 8 bytes, at `local`. EDQUOT, ENOMEM */
    SKIFF_DEALLOCATE /* closes a window that SKIFF_ALLOCATE made */
};

enum skiff_op { SKIFF_COPY, SKIFF_SUM, SKIFF_PROD, SKIFF_MIN, SKIFF_MAX };

enum skiff_type {
    SKIFF_BYTES,
    SKIFF_INT8, SKIFF_INT16, SKIFF_INT32, SKIFF_INT64,
    SKIFF_UINT8, SKIFF_UINT16, SKIFF_UINT32, SKIFF_UINT64,
    SKIFF_FLOAT32, SKIFF_FLOAT64, SKIFF_FLOAT16, SKIFF_BFLOAT16
};

enum {
    SKIFF_NOTIFY = 1,     /* write: afterwards add one to the window's notifications */
    SKIFF_SCALED = 2,     /* write with an op: use `operand`, which is otherwise 1 */
    SKIFF_ROUND_TRIP = 4, /* fence: always ask the peer, which then knows all our windows */
    SKIFF_SILENT = 8,     /* post: no completion; the next fence reports a failure */
    SKIFF_UNBOUNDED = 16, /* post: go past queue_depth instead of giving EAGAIN */
    SKIFF_AWAITED = 32    /* post: the caller goes straight on to skiff_request_wait */
};

/* One element: set the member that matches the type. A 16-bit float's bits go in u16. */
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

/* Where the bytes of one side lie: for each start, in C order over the dimensions, a block at
 *     base + start + index[0] * strides[0] + ... + index[ndim - 1] * strides[ndim - 1].
 * Distances are in bytes and may be zero or negative. The two sides may differ in everything but
 * their total. The arrays are copied by the call. */
typedef struct skiff_layout {
    uint32_t size;
    uint32_t ndim;
    uint64_t block;
    const uint64_t *counts;
    const int64_t *strides;
    const int64_t *starts; /* NULL means the single start 0 */
    uint64_t start_count;
} skiff_layout;

/* A kernel's argument: `value` for a number, or for a pointer a place in one of the peer's
 * windows, named as a transfer names it. */
typedef struct skiff_argument {
    uint64_t window, offset;
    skiff_scalar value;
} skiff_argument;

/* In a write or a read, the kernel's first two parameters are the destination and the source. They
 * set the element types, and take no arguments. The call is copied. */
typedef struct skiff_call {
    uint32_t size;
    uint32_t argument_count;
    skiff_kernel *kernel;
    const skiff_argument *arguments;
    /* launch: work-items in all, not groups. A later 0 counts as 1. All 0 means one for each element
     * from the first pointer to its window's end, so write {n, 1} where n may be 0. */
    uint64_t count[3];
    uint32_t group[3];     /* launch of a whole kernel: work-items in a group, or 0 */
    uint32_t shared_bytes; /* launch of CUDA C: dynamic shared memory */
    uint64_t *produced;    /* read, optional: receives the number of elements that were kept */
} skiff_call;

typedef struct skiff_transfer {
    uint32_t size;
    uint32_t kind;
    uint32_t flags;
    uint16_t op, type;
    uint64_t window; /* an id from skiff_remote_info, or 0 for the window that holds `offset` */
    uint64_t offset; /* in the peer's window space; a transfer stays within one window */
    uint64_t length; /* the window's bytes in all */
    void *local;
    const skiff_layout *local_layout, *remote_layout; /* NULL means contiguous */
    skiff_scalar operand, expected;
    void *cookie;
    const skiff_place *place; /* write and read: where `local` is; NULL for host memory */
    const skiff_call *call;
    skiff_chain *chain;
    const skiff_allocation *allocation;
    /* A write to SKIFF_FLOAT32: SKIFF_FLOAT16 or SKIFF_BFLOAT16, which is widened as it lands. */
    uint64_t local_type;
} skiff_transfer;

typedef struct skiff_completion {
    void *cookie;
    int64_t result; /* the length, or a negative errno value */
} skiff_completion;

/* Transfers take effect in the order issued, and end when the bytes are visible at the target.
 * These errors leave the target untouched and the endpoint usable:
 *   ENXIO   outside every window     EPERM       the window's access forbids it
 *   ESTALE  the window was closed    EPROTOTYPE  the type is not the window's
 *   EINVAL  a malformed transfer     ENOEXEC     a kernel did not compile; the text has the log
 * EIO is a failure of a device or a kernel, and leaves the destination undefined. */

/* Blocks until the transfer ends, through signals too. At ETIMEDOUT it has been cancelled. */
int skiff_run(skiff_endpoint *endpoint, const skiff_transfer *transfer, double timeout);

/* Starts a transfer without waiting; EAGAIN while queue_depth others are unfinished or unpolled.
 * With `request` NULL its completion comes from skiff_poll. Otherwise the caller gets a request to
 * free, or NULL if the transfer has already succeeded (never for SKIFF_RECV). */
int skiff_post(skiff_endpoint *endpoint, const skiff_transfer *transfer, skiff_request **request);
/* Returns how many completions it stored, and 0 at the timeout. EINTR. */
int skiff_poll(skiff_endpoint *endpoint, skiff_completion *completions, int capacity,
               double timeout);

/* The transfer's result. After ETIMEDOUT or EINTR it is still under way. */
int skiff_request_wait(skiff_request *request, double timeout);
/* Whether it has ended. This only looks: it makes no system call. */
int skiff_request_done(const skiff_request *request);
uint64_t skiff_request_length(const skiff_request *request);
/* Ends the request, so that nothing reads or writes its buffer, and returns its result: ECANCELED
 * unless it finished first. A started transfer may still take effect, in whole or in part. Cancelling
 * it may close the endpoint: a write of 4 MiB or more, or of over 1 MiB from a device, or on rdma and
 * ucx a plain transfer of more than 1 KiB that does not end within 10 ms. A cancelled message is never
 * delivered in part, nor lost. */
int skiff_request_cancel(skiff_request *request);
/* Not 0 while a fused write, alone or in a chain, has started and not ended: cancelling now may
 * leave it applied in part. The number changes for as long as the peer keeps taking its data. */
uint64_t skiff_request_fused_progress(skiff_request *request);
/* Cancels it if need be. A request may outlive its endpoint. */
void skiff_request_free(skiff_request *request);

/* Short forms of skiff_run, without a timeout. */
int skiff_write(skiff_endpoint *endpoint, uint64_t offset, const void *data, uint64_t length);
int skiff_read(skiff_endpoint *endpoint, uint64_t offset, void *data, uint64_t length);
int skiff_signal(skiff_endpoint *endpoint, uint64_t offset, uint64_t value);
int skiff_fence(skiff_endpoint *endpoint);

/* The quickest small SKIFF_WRITE or SKIFF_READ of host memory: plain loads and stores, if the window
 * is mapped and the endpoint is idle. It never waits. For any other reason at all, bad arguments
 * included, it does nothing and gives EAGAIN with no text; then use skiff_write or skiff_read. */
int skiff_try_copy(skiff_endpoint *endpoint, unsigned kind, uint64_t offset, void *local,
                   uint64_t length);

/* The quickest way to post many small writes over a socket. If `request` is a plain write of at most
 * 1 KiB that still waits to be sent, and `transfer` is another to the same window, the bytes are
 * copied behind it. `request` then stands for both: they end, fail or are cancelled together. For any
 * other reason at all it does nothing and gives EAGAIN with no text; then use skiff_post. */
int skiff_try_join(skiff_request *request, const skiff_transfer *transfer);

/* Whole messages. Those that arrived before the peer went away can still be received. */
int skiff_send(skiff_endpoint *endpoint, const void *data, uint64_t length, double timeout);
int skiff_recv(skiff_endpoint *endpoint, void *data, uint64_t capacity, double timeout,
               uint64_t *length);

/* The same queue as a stream of bytes; use one form or the other on an endpoint. Each waits for
 * all `length` bytes. If a timeout, a signal or the peer's end comes first it returns the count so
 * far, or the error when that is 0. */
int64_t skiff_stream_send(skiff_endpoint *endpoint, const void *data, uint64_t length,
                          double timeout);
int64_t skiff_stream_recv(skiff_endpoint *endpoint, void *data, uint64_t length, double timeout);

/* ---- Kernels ------------------------------------------------------------------------------- */

enum skiff_language {
    SKIFF_PORTABLE, /* `code` is the body for one element, `i`, in the common subset of C */
    SKIFF_CUDA_C,
    SKIFF_OPENCL_C,
    SKIFF_OPENCL_BINARY,
    SKIFF_INSTALLED /* a function that the peer has given to skiff_install */
};

typedef struct skiff_kernel_spec {
    uint32_t size;
    uint32_t language;
    const char *parameters; /* "float* dst, float a". For whole source, NULL finds them there */
    const char *name;       /* of the whole kernel, or of the installed function */
    const char *preamble;   /* portable, optional: functions and constants for the body */
    const void *code;
    size_t code_length;
} skiff_kernel_spec;

enum { SKIFF_POINTER = 1, SKIFF_CONST = 2 };

typedef struct skiff_parameter_info {
    uint32_t size;
    uint32_t type; /* a skiff_type; SKIFF_BYTES for a pointer to anything else */
    uint32_t flags;
    const char *name; /* lasts as long as the kernel */
} skiff_parameter_info;

/* Compiles nothing: each peer does that at first use. EINVAL explains a bad parameter list. */
int skiff_kernel_new(const skiff_kernel_spec *spec, skiff_kernel **kernel);
/* Counts from 0, and gives ENOENT past the end. */
int skiff_kernel_parameter(const skiff_kernel *kernel, size_t index, skiff_parameter_info *info);
/* Whether a read through it may give fewer elements. */
int skiff_kernel_filters(const skiff_kernel *kernel);
/* Transfers and chains that use it go on. */
void skiff_kernel_free(skiff_kernel *kernel);

/* Works on elements `first` to `first + count`. arguments[k] is a pointer parameter's address, or
 * the address of a number. In a write or a read the first two point at element `first`. Returns a
 * negative errno value, or else `count`; a filter returns how many it has packed into the first. */
typedef int64_t skiff_function(void *context, void *const *arguments, uint64_t first,
                               uint64_t count);

/* Lets every peer of this process run `function` on host windows, whatever allow_kernels says.
 * EEXIST. skiff_uninstall waits for calls that are under way. */
int skiff_install(const char *name, const char *parameters, skiff_function *function,
                  void *context);
int skiff_uninstall(const char *name);
/* For how many seconds the oldest of the kernels that now run here for peers has run. */
double skiff_longest_kernel(void);

/* ---- Chains -------------------------------------------------------------------------------- */

/* A step of a chain that is left at a node: the node writes to, or reads from, a third party. */
typedef struct skiff_forward {
    uint32_t size;
    /* Our endpoint to the third party, whose window must be a listener's. NULL means ourselves. */
    skiff_endpoint *third;
    const char *address;     /* where the node finds the third party; NULL is where we did */
    uint64_t window, offset; /* the node's own memory, in place of the transfer's `local` */
} skiff_forward;

/* Add the steps, then post it with SKIFF_CHAIN as often as you like, or with SKIFF_LEAVE. */
int skiff_chain_new(skiff_endpoint *endpoint, skiff_chain **chain);
/* Any transfer on a window, or a launch. It is checked and copied, but its buffer is used at each
 * post. A chain that is left may only launch, notify with an empty write, wait and forward. */
int skiff_chain_add(skiff_chain *chain, const skiff_transfer *transfer);
/* The node takes one notification of its window. A chain that is left must start with this. If the
 * chain also uses the window, each write to it waits until the chain has finished with the last. */
int skiff_chain_add_wait(skiff_chain *chain, uint64_t window, uint64_t offset);
int skiff_chain_add_forward(skiff_chain *chain, const skiff_forward *forward,
                            const skiff_transfer *transfer);
/* Waits until the chain that was left has run `times` times in all, or has ended. Returns how often
 * it has run, or the error that ended it. ETIMEDOUT, EINTR. */
int64_t skiff_chain_wait(skiff_chain *chain, uint64_t times, double timeout);
/* Asks the node to end it after its present step, or once it has used a notified write that has
 * landed. It also ends in that way when the endpoint is closed. */
int skiff_chain_recall(skiff_chain *chain);
/* Recalls it if need be. Posted runs go on. A chain may outlive its endpoint. */
void skiff_chain_free(skiff_chain *chain);

/* ---- Event loops --------------------------------------------------------------------------- */

enum {
    SKIFF_CONNECTED = 1,  /* has connected; stays set */
    SKIFF_CAN_RECV = 2,   /* for a listener: skiff_accept would not wait */
    SKIFF_CAN_SEND = 4,
    SKIFF_CAN_POLL = 8,
    SKIFF_ENDED = 16
};

/* The state, after taking in whatever has arrived. */
unsigned skiff_state(skiff_endpoint *endpoint);
/* A descriptor, owned by the endpoint, that is readable while the state has SKIFF_CAN_RECV,
 * SKIFF_CAN_POLL or SKIFF_ENDED. Do not read it. */
int skiff_descriptor(skiff_endpoint *endpoint);

enum {
    SKIFF_WATCH_WAITING = 1, /* counts as a wait: a frozen peer ends the endpoint */
    /* After a run of back-to-back blocking calls, which this makes cheaper, news may be 2 ms late. */
    SKIFF_WATCH_LENIENT = 2
};

/* Called at once, then whenever a wait might end: the state changed, a request ended, or a window
 * or a notification came. Calls for one object never overlap. It runs on any thread with a lock
 * held, so it must not block or call Skiff. */
typedef void skiff_callback(void *context, unsigned state);

int skiff_watch(skiff_endpoint *endpoint, unsigned flags, skiff_callback *callback, void *context,
                skiff_watcher **watcher);
int skiff_listener_watch(skiff_listener *listener, skiff_callback *callback, void *context,
                         skiff_watcher **watcher);
/* No call follows its return. A watcher may outlive what it watches. */
void skiff_unwatch(skiff_watcher *watcher);

/* ---- Counters ------------------------------------------------------------------------------ */

typedef struct skiff_counters {
    uint32_t size;
    uint64_t writes, reads, fused, atomics; /* issued here; reductions count as fused */
    uint64_t bytes_written, bytes_read;
    uint64_t mapped, native, framed; /* those transfers by path */
    uint64_t served;                 /* requests applied for the peer */
    uint64_t messages_sent, messages_received;
    uint64_t frames_sent, frames_received;
    uint64_t link_bytes_sent, link_bytes_received;
    uint64_t native_requests; /* RDMA work requests, or UCX puts and gets */
    uint64_t launches, chains;
    uint64_t striped; /* payloads sent or received over several streams */
    uint64_t failed;  /* transfers issued here that ended with an error, or were cancelled */
    uint64_t refused; /* the peer's requests that were answered with an error */
    uint64_t kept;    /* the bytes that count against peer_memory now */
} skiff_counters;

typedef struct skiff_listener_counters {
    uint32_t size;
    uint64_t peers, total_peers; /* connected now, accepted or not; and ever */
    uint64_t turned_away;        /* connections that ended in the handshake, as with a wrong key */
    uint64_t windows;            /* the listener's own, and those that peers have allocated */
    uint64_t allocated;          /* the bytes that count against memory_quota now */
} skiff_listener_counters;

/* What this process holds now, for finding leaks. */
typedef struct skiff_resources {
    uint32_t size;
    int64_t listeners, endpoints, connections, windows, remote_windows, requests, allocations;
    int64_t device_allocations, kernels, chains;
} skiff_resources;

int skiff_stats(skiff_endpoint *endpoint, skiff_counters *counters);
/* `sums` gets the counters of all the listener's peers, past and present. Only `kept` can go down.
 * Either struct may be NULL. */
int skiff_listener_stats(skiff_listener *listener, skiff_counters *sums,
                         skiff_listener_counters *counters);
int skiff_live_resources(skiff_resources *resources);

#ifdef __cplusplus
}
#endif
#endif
