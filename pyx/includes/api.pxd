# What the Cython source uses of skiff.h. The header documents each name.
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)


cdef extern from "skiff.h" nogil:
    const double SKIFF_FOREVER
    const uint64_t SKIFF_AUTO_OFFSETS
    const uint64_t SKIFF_LISTENER_OFFSETS
    void* SKIFF_NO_STREAM

    enum:
        SKIFF_MAX_DIMS, SKIFF_MAX_STARTS, SKIFF_MAX_NAME, SKIFF_MAX_DTYPE, SKIFF_MAX_TEXT
        SKIFF_MAX_GREETING, SKIFF_MAX_DEVICE, SKIFF_MAX_PARAMETERS, SKIFF_MAX_CODE, SKIFF_MAX_STEPS
        SKIFF_MAX_BATCH, SKIFF_MAX_TAGS
        SKIFF_HOST, SKIFF_CUDA, SKIFF_OPENCL
        SKIFF_DEFER_ACCEPT, SKIFF_USE_SOCKET, SKIFF_WAIT_FOR_LISTENER
        SKIFF_READABLE, SKIFF_WRITABLE, SKIFF_FIXED_OFFSET, SKIFF_FILE_BACKED
        SKIFF_PATH_FRAMES, SKIFF_PATH_NATIVE, SKIFF_PATH_MAPPED
        SKIFF_WRITE, SKIFF_READ, SKIFF_REDUCE, SKIFF_FETCH_ADD, SKIFF_COMPARE_SWAP, SKIFF_SIGNAL
        SKIFF_FENCE, SKIFF_FENCE_PEER, SKIFF_SEND, SKIFF_RECV
        SKIFF_LAUNCH, SKIFF_CHAIN, SKIFF_LEAVE, SKIFF_ALLOCATE, SKIFF_DEALLOCATE, SKIFF_BATCH
        SKIFF_COPY, SKIFF_SUM, SKIFF_PROD, SKIFF_MIN, SKIFF_MAX
        SKIFF_BYTES, SKIFF_INT8, SKIFF_INT16, SKIFF_INT32, SKIFF_INT64
        SKIFF_UINT8, SKIFF_UINT16, SKIFF_UINT32, SKIFF_UINT64, SKIFF_FLOAT32, SKIFF_FLOAT64
        SKIFF_FLOAT16, SKIFF_BFLOAT16, SKIFF_FLOAT8_E4M3FN, SKIFF_FLOAT8_E5M2
        SKIFF_PORTABLE, SKIFF_CUDA_C, SKIFF_OPENCL_C, SKIFF_OPENCL_BINARY, SKIFF_INSTALLED
        SKIFF_POINTER, SKIFF_CONST
        SKIFF_NOTIFY, SKIFF_SCALED, SKIFF_ROUND_TRIP, SKIFF_SILENT, SKIFF_UNBOUNDED, SKIFF_AWAITED
        SKIFF_TAGGED, SKIFF_NARROW
        SKIFF_CONNECTED, SKIFF_CAN_RECV, SKIFF_CAN_SEND, SKIFF_CAN_POLL, SKIFF_ENDED
        SKIFF_WATCH_WAITING, SKIFF_WATCH_LENIENT

    ctypedef struct skiff_settings
    ctypedef struct skiff_listener
    ctypedef struct skiff_endpoint
    ctypedef struct skiff_window
    ctypedef struct skiff_request
    ctypedef struct skiff_watcher
    ctypedef struct skiff_kernel
    ctypedef struct skiff_chain
    ctypedef struct skiff_batch
    ctypedef struct skiff_pinned

    ctypedef struct skiff_setting_info:
        uint32_t size
        const char* name
        const char* type
        const char* default_value
        const char* help
        const char* value
        const char* source

    ctypedef struct skiff_transport_info:
        uint32_t size
        int usable
        const char* name
        char detail[SKIFF_MAX_TEXT]

    ctypedef struct skiff_place:
        uint32_t size
        uint32_t kind
        void* buffer
        void* stream

    ctypedef struct skiff_device_info:
        uint32_t size
        int usable
        char name[SKIFF_MAX_DEVICE]
        uint64_t memory
        char detail[SKIFF_MAX_TEXT]

    ctypedef struct skiff_options:
        uint32_t size
        uint32_t flags
        const skiff_settings* settings
        uint32_t backlog
        int socket
        const void* greeting
        size_t greeting_length

    ctypedef struct skiff_endpoint_info:
        uint32_t size
        const char* transport
        const char* peer_address
        const char* refused
        const void* greeting
        size_t greeting_length
        const char* workspace
        bint encrypted

    ctypedef struct skiff_window_spec:
        uint32_t size
        uint32_t flags
        void* memory
        uint64_t length
        uint32_t access
        int file
        uint64_t file_offset
        uint64_t offset
        const char* name
        const char* dtype
        uint32_t itemsize
        uint32_t ndim
        const uint64_t* shape
        void (*release)(void* context) noexcept nogil
        void* context
        const skiff_place* place
        const int64_t* strides

    ctypedef struct skiff_allocation:
        uint32_t size
        uint32_t itemsize
        uint32_t ndim
        const uint64_t* shape
        const char* dtype
        const char* device
        const char* name

    ctypedef struct skiff_remote_info:
        uint32_t size
        uint32_t access
        uint64_t id
        uint64_t offset
        uint64_t length
        uint32_t path
        uint32_t itemsize
        uint32_t ndim
        uint64_t shape[SKIFF_MAX_DIMS]
        char name[SKIFF_MAX_NAME]
        char dtype[SKIFF_MAX_DTYPE]
        char device[SKIFF_MAX_DEVICE]
        char path_name[32]
        char path_reason[SKIFF_MAX_TEXT]
        int64_t strides[SKIFF_MAX_DIMS]

    ctypedef union skiff_scalar:
        int8_t i8
        int16_t i16
        int32_t i32
        int64_t i64
        uint8_t u8
        uint16_t u16
        uint32_t u32
        uint64_t u64
        float f32
        double f64

    ctypedef struct skiff_layout:
        uint32_t size
        uint32_t ndim
        uint64_t block
        const uint64_t* counts
        const int64_t* strides
        const int64_t* starts
        uint64_t start_count

    ctypedef struct skiff_argument:
        uint64_t window
        uint64_t offset
        skiff_scalar value

    ctypedef struct skiff_call:
        uint32_t size
        uint32_t argument_count
        skiff_kernel* kernel
        const skiff_argument* arguments
        uint64_t count[3]
        uint32_t group[3]
        uint32_t shared_bytes
        uint64_t* produced

    ctypedef struct skiff_transfer:
        uint32_t size
        uint32_t kind
        uint32_t flags
        uint16_t op
        uint16_t type
        uint64_t window
        uint64_t offset
        uint64_t length
        void* local
        const skiff_layout* local_layout
        const skiff_layout* remote_layout
        skiff_scalar operand
        skiff_scalar expected
        void* cookie
        const skiff_place* place
        const skiff_call* call
        skiff_chain* chain
        const skiff_allocation* allocation
        uint64_t local_type
        uint64_t tag
        skiff_batch* batch

    ctypedef struct skiff_kernel_spec:
        uint32_t size
        uint32_t language
        const char* parameters
        const char* name
        const char* preamble
        const void* code
        size_t code_length

    ctypedef struct skiff_parameter_info:
        uint32_t size
        uint32_t type
        uint32_t flags
        const char* name

    ctypedef struct skiff_forward:
        uint32_t size
        skiff_endpoint* third
        const char* address
        uint64_t window
        uint64_t offset

    ctypedef struct skiff_completion:
        void* cookie
        int64_t result

    ctypedef struct skiff_counters:
        uint32_t size
        uint64_t writes, reads, fused, atomics
        uint64_t bytes_written, bytes_read
        uint64_t mapped, native, framed
        uint64_t served
        uint64_t messages_sent, messages_received
        uint64_t frames_sent, frames_received
        uint64_t link_bytes_sent, link_bytes_received
        uint64_t native_requests
        uint64_t launches, chains
        uint64_t striped
        uint64_t failed, refused, kept
        uint64_t registrations, work_requests

    ctypedef struct skiff_listener_counters:
        uint32_t size
        uint64_t peers, total_peers, turned_away, windows, allocated

    ctypedef struct skiff_resources:
        uint32_t size
        int64_t listeners, endpoints, connections, windows, remote_windows, requests, allocations
        int64_t device_allocations, kernels, chains

    ctypedef void (*skiff_callback "skiff_callback *")(void* context, unsigned state) noexcept nogil
    ctypedef int64_t (*skiff_function "skiff_function *")(
        void* context, void* const* arguments, uint64_t first, uint64_t count) noexcept nogil

    const char* skiff_version()
    const char* skiff_last_error()

    int skiff_settings_load(skiff_settings** settings)
    int skiff_settings_set(skiff_settings* settings, const char* name, const char* value)
    const char* skiff_settings_get(const skiff_settings* settings, const char* name)
    double skiff_settings_number(const skiff_settings* settings, const char* name)
    void skiff_settings_free(skiff_settings* settings)
    int skiff_setting_at(const skiff_settings* settings, size_t index, skiff_setting_info* info)
    int skiff_transport_at(const skiff_settings* settings, size_t index, skiff_transport_info* info)

    int skiff_alloc(size_t length, void** memory)
    int skiff_free(void* memory)
    int skiff_pin(const void* memory, size_t length, skiff_pinned** pinned)
    void skiff_unpin(skiff_pinned* pinned)
    int skiff_device_at(size_t index, skiff_device_info* info)
    int skiff_device_of(const skiff_place* place, const void* memory, char* name)
    int skiff_device_alloc(const char* device, size_t length, skiff_place* place, void** memory)
    int skiff_device_free(const skiff_place* place, void* memory)
    int skiff_device_copy(const skiff_place* target_place, void* target,
                          const skiff_place* source_place, const void* source, size_t length)

    int skiff_listen(const char* address, const skiff_options* options, skiff_listener** listener)
    const char* skiff_listener_address(const skiff_listener* listener)
    int skiff_accept(skiff_listener* listener, double timeout, skiff_endpoint** endpoint)
    int skiff_listener_shutdown(skiff_listener* listener)
    int skiff_listener_timed_shutdown(skiff_listener* listener, double timeout)
    int skiff_listener_close(skiff_listener* listener)
    int skiff_connect(const char* address, const skiff_options* options, double timeout,
                      skiff_endpoint** endpoint)
    int skiff_connect_start(const char* address, const skiff_options* options,
                            skiff_endpoint** endpoint)
    int skiff_connect_wait(skiff_endpoint* endpoint, double timeout)
    int skiff_describe(skiff_endpoint* endpoint, skiff_endpoint_info* info)
    int skiff_shutdown(skiff_endpoint* endpoint, double timeout)
    int skiff_close(skiff_endpoint* endpoint)

    int skiff_register(skiff_endpoint* endpoint, const skiff_window_spec* spec,
                       skiff_window** window)
    int skiff_listener_register(skiff_listener* listener, const skiff_window_spec* spec,
                                skiff_window** window)
    int skiff_register_all(skiff_endpoint* endpoint, const skiff_window_spec* specs, size_t count,
                           skiff_window** windows)
    int skiff_listener_register_all(skiff_listener* listener, const skiff_window_spec* specs,
                                    size_t count, skiff_window** windows)
    uint64_t skiff_window_offset(const skiff_window* window)
    int skiff_window_wait(skiff_window* window, double timeout)
    int skiff_window_wait_tag(skiff_window* window, double timeout, uint64_t* tag)
    int skiff_window_withdraw_all(skiff_window* const* windows, size_t count)
    int skiff_window_withdraw(skiff_window* window, double timeout)
    int skiff_window_shutdown(skiff_window* window, double timeout)
    int skiff_window_close(skiff_window* window)
    int skiff_remote_find(skiff_endpoint* endpoint, const char* name, double timeout,
                          skiff_remote_info* info)
    int64_t skiff_remote_find_all(skiff_endpoint* endpoint, const char* prefix, double timeout,
                                  uint64_t* offsets, size_t capacity)
    int skiff_remote_await(skiff_endpoint* endpoint, uint64_t offset, double timeout,
                           skiff_remote_info* info)
    int skiff_remote_at(skiff_endpoint* endpoint, size_t index, skiff_remote_info* info)
    int skiff_remote_span(skiff_endpoint* endpoint, uint64_t offset, uint64_t* length,
                          uint32_t* access)

    int skiff_run(skiff_endpoint* endpoint, const skiff_transfer* transfer, double timeout)
    int skiff_post(skiff_endpoint* endpoint, const skiff_transfer* transfer,
                   skiff_request** request)
    int skiff_poll(skiff_endpoint* endpoint, skiff_completion* completions, int capacity,
                   double timeout)
    int skiff_request_wait(skiff_request* request, double timeout)
    int skiff_request_done(const skiff_request* request)
    uint64_t skiff_request_length(const skiff_request* request)
    int skiff_request_cancel(skiff_request* request)
    uint64_t skiff_request_fused_progress(skiff_request* request)
    void skiff_request_free(skiff_request* request)

    int skiff_fence(skiff_endpoint* endpoint)
    int skiff_try_join(skiff_request* request, const skiff_transfer* transfer)
    int skiff_try_copy(skiff_endpoint* endpoint, unsigned kind, uint64_t offset, void* local,
                       uint64_t length)
    int skiff_send(skiff_endpoint* endpoint, const void* data, uint64_t length, double timeout)
    int skiff_recv(skiff_endpoint* endpoint, void* data, uint64_t capacity, double timeout,
                   uint64_t* length)
    int64_t skiff_stream_send(skiff_endpoint* endpoint, const void* data, uint64_t length,
                              double timeout)
    int64_t skiff_stream_recv(skiff_endpoint* endpoint, void* data, uint64_t length, double timeout)

    int skiff_kernel_new(const skiff_kernel_spec* spec, skiff_kernel** kernel)
    int skiff_kernel_parameter(const skiff_kernel* kernel, size_t index, skiff_parameter_info* info)
    int skiff_kernel_filters(const skiff_kernel* kernel)
    void skiff_kernel_free(skiff_kernel* kernel)
    int skiff_install(const char* name, const char* parameters, skiff_function function,
                      void* context)
    int skiff_uninstall(const char* name)
    double skiff_longest_kernel()

    int skiff_chain_new(skiff_endpoint* endpoint, skiff_chain** chain)
    int skiff_chain_add(skiff_chain* chain, const skiff_transfer* transfer)
    int skiff_chain_add_wait(skiff_chain* chain, uint64_t window, uint64_t offset)
    int skiff_chain_add_forward(skiff_chain* chain, const skiff_forward* forward,
                                const skiff_transfer* transfer)
    int64_t skiff_chain_wait(skiff_chain* chain, uint64_t times, double timeout)
    int skiff_chain_recall(skiff_chain* chain)
    void skiff_chain_free(skiff_chain* chain)

    int skiff_batch_new(skiff_endpoint* endpoint, skiff_batch** batch)
    int skiff_batch_add(skiff_batch* batch, const skiff_transfer* transfer)
    void skiff_batch_free(skiff_batch* batch)

    int skiff_enqueue(skiff_endpoint* endpoint, const skiff_transfer* transfer, void* stream,
                      double timeout, void (*release)(void* context) noexcept nogil, void* context)
    int skiff_window_enqueue_wait(skiff_window* window, void* stream, double timeout)

    unsigned skiff_state(skiff_endpoint* endpoint)
    int skiff_descriptor(skiff_endpoint* endpoint)
    int skiff_watch(skiff_endpoint* endpoint, unsigned flags, skiff_callback callback,
                    void* context, skiff_watcher** watcher)
    int skiff_listener_watch(skiff_listener* listener, skiff_callback callback, void* context,
                             skiff_watcher** watcher)
    void skiff_unwatch(skiff_watcher* watcher)

    int skiff_stats(skiff_endpoint* endpoint, skiff_counters* counters)
    int skiff_listener_stats(skiff_listener* listener, skiff_counters* sums,
                             skiff_listener_counters* counters)
    int skiff_live_resources(skiff_resources* resources)
