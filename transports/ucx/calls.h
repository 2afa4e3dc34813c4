/* Calls into a UCX that was loaded at run time, with the types of the headers built against. */
#include <locale.h>
#include <stddef.h>
#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>

#define UCX_FUNCTIONS(each)                                                                       \
    each(ucp_am_data_release) each(ucp_am_send_nbx) each(ucp_cleanup) each(ucp_config_modify)     \
    each(ucp_config_read) each(ucp_config_release) each(ucp_ep_close_nbx) each(ucp_ep_create)     \
    each(ucp_ep_flush_nbx) each(ucp_ep_print_info) each(ucp_ep_rkey_unpack) each(ucp_get_nbx)     \
    each(ucp_get_version_string) each(ucp_init_version) each(ucp_mem_map) each(ucp_mem_unmap)     \
    each(ucp_put_nbx) each(ucp_request_check_status) each(ucp_request_free)                       \
    each(ucp_rkey_buffer_release) each(ucp_rkey_destroy) each(ucp_rkey_pack) each(ucp_worker_arm) \
    each(ucp_worker_create) each(ucp_worker_destroy) each(ucp_worker_get_address)                 \
    each(ucp_worker_get_efd) each(ucp_worker_progress) each(ucp_worker_release_address)           \
    each(ucp_context_query) each(ucp_context_print_info) each(ucp_config_print)                   \
    each(ucp_worker_set_am_recv_handler) each(ucs_log_push_handler) each(ucs_status_string)

#define UCX_FIELD(name) __typeof__(name) *name;
#define UCX_NAME(name) #name,
struct ucx_functions {
    UCX_FUNCTIONS(UCX_FIELD)
    void *use_locale; /* the uselocale of its C library, if it has one of its own */
};
__attribute__((unused)) static const char *const ucx_names[] = {UCX_FUNCTIONS(UCX_NAME) NULL};

/* Tells the log handler that a message comes from our call, and not from another user of UCX. */
__attribute__((weak)) __thread int ucx_depth;
__attribute__((weak)) __thread char ucx_last_error[256];

static inline void ucx_leave(int *depth) { ucx_depth = *depth; }

/* A second C library sets up no locale in threads that it did not start, and printf needs one. */
static inline const char *ucx_enter(const void *table) {
    __typeof__(uselocale) *use_locale = ((const struct ucx_functions *)table)->use_locale;
    if (use_locale != NULL) use_locale(LC_GLOBAL_LOCALE);
    return table;
}

/* UCX(name)(table, arguments) is one expression: one macro opens it and the other ends it. */
#define UCX(name) \
    ({ enum { at = offsetof(struct ucx_functions, name) }; __typeof__(name) *call; UCX_ARGUMENTS
#define UCX_ARGUMENTS(table, ...)                                    \
    int depth __attribute__((cleanup(ucx_leave))) = ucx_depth++;     \
    call = *(__typeof__(call) *)(ucx_enter(table) + at);             \
    call(__VA_ARGS__); })
