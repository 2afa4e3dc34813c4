/* Bare UCP: a put or a get and then a flush, against a target that polls.
 * Each function returns a negative ucs_status_t when it fails; a loop returns its nanoseconds. */
#include <string.h>
#include <ucp/api/ucp.h>

#include "clock.h"

#define TRY(call) do { long status = (call); if (status < 0) return status; } while (0)

enum { FINISHED = 1 }; /* the active message that ends the target's polling */

static const ucp_request_param_t plain;
static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h endpoint;
static ucp_mem_h mapping;
static ucp_rkey_h remote_key;
static uint64_t remote_address;
static int finished;

static long complete(ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request))
        return UCS_PTR_STATUS(request);
    ucs_status_t status;
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
        ucp_worker_progress(worker);
    ucp_request_free(request);
    return status;
}

static ucs_status_t on_finished(void *argument, const void *header, size_t header_length,
                                void *data, size_t length, const ucp_am_recv_param_t *details)
{
    (void)argument, (void)header, (void)header_length, (void)data, (void)length, (void)details;
    finished = 1;
    return UCS_OK;
}

static long copy_out(void *to, size_t capacity, const void *from, size_t length)
{
    if (length > capacity)
        return UCS_ERR_BUFFER_TOO_SMALL;
    memcpy(to, from, length);
    return length;
}

/* Returns the length of the worker's address. */
long open_worker(void *address, long capacity)
{
    ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                             .features = UCP_FEATURE_RMA | UCP_FEATURE_AM};
    ucp_worker_params_t threads = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = UCS_THREAD_MODE_SINGLE};
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
        .id = FINISHED,
        .cb = on_finished};
    ucp_address_t *packed;
    size_t length;
    TRY(ucp_init(&features, NULL, &context));
    TRY(ucp_worker_create(context, &threads, &worker));
    TRY(ucp_worker_set_am_recv_handler(worker, &handler));
    TRY(ucp_worker_get_address(worker, &packed, &length));
    long result = copy_out(address, capacity, packed, length);
    ucp_worker_release_address(worker, packed);
    return result;
}

long connect_to(const void *address)
{
    ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    return ucp_ep_create(worker, &peer, &endpoint);
}

/* Returns the length of the key. */
long open_window(void *memory, long size, void *key, long capacity)
{
    ucp_mem_map_params_t array = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = memory,
        .length = size};
    void *packed;
    size_t length;
    TRY(ucp_mem_map(context, &array, &mapping));
    TRY(ucp_rkey_pack(context, mapping, &packed, &length));
    long result = copy_out(key, capacity, packed, length);
    ucp_rkey_buffer_release(packed);
    return result;
}

long close_window(void)
{
    return ucp_mem_unmap(context, mapping);
}

long attach(long address, const void *key)
{
    remote_address = address;
    return ucp_ep_rkey_unpack(endpoint, key, &remote_key);
}

long detach(void)
{
    ucp_rkey_destroy(remote_key);
    return 0;
}

/* The flush is issued at once, so that it travels right behind the transfer. */
static long flush_behind(ucs_status_ptr_t transfer)
{
    TRY(complete(ucp_ep_flush_nbx(endpoint, &plain)));
    return complete(transfer);
}

long write_loop(const void *local, long size, long count)
{
    long start = nanoseconds();
    while (count--)
        TRY(flush_behind(ucp_put_nbx(endpoint, local, size, remote_address, remote_key, &plain)));
    return nanoseconds() - start;
}

long read_loop(void *local, long size, long count)
{
    long start = nanoseconds();
    while (count--)
        TRY(flush_behind(ucp_get_nbx(endpoint, local, size, remote_address, remote_key, &plain)));
    return nanoseconds() - start;
}

long serve(void)
{
    while (!finished)
        ucp_worker_progress(worker);
    finished = 0;
    return 0;
}

long finish(void)
{
    return complete(ucp_am_send_nbx(endpoint, FINISHED, NULL, 0, NULL, 0, &plain));
}
