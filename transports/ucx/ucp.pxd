# The part of UCX that the plug-in uses. Each call names the loaded library that it goes to.
from libc.stdint cimport uint32_t, uint64_t
from libc.stdio cimport FILE
from posix.types cimport pid_t

from pyx.includes.linux cimport PATH_MAX
from pyx.includes.stdc cimport va_list


cdef extern from "transports/ucx/calls.h" nogil:
    const char* ucx_names[]
    struct ucx_functions:
        void* use_locale
    int ucx_depth
    char ucx_last_error[256]

    ctypedef enum ucs_status_t:
        UCS_OK, UCS_INPROGRESS, UCS_ERR_BUSY
    ctypedef enum ucs_log_level_t:
        UCS_LOG_LEVEL_FATAL, UCS_LOG_LEVEL_ERROR
    ctypedef enum ucs_log_func_rc_t:
        UCS_LOG_FUNC_RC_STOP, UCS_LOG_FUNC_RC_CONTINUE
    ctypedef struct ucs_log_component_config_t
    enum:
        UCP_API_MAJOR, UCP_API_MINOR, UCS_THREAD_MODE_SERIALIZED, UCP_ERR_HANDLING_MODE_PEER
        UCP_PARAM_FIELD_FEATURES, UCP_FEATURE_RMA, UCP_FEATURE_AM, UCP_FEATURE_WAKEUP
        UCP_WORKER_PARAM_FIELD_THREAD_MODE, UCS_CONFIG_PRINT_CONFIG
        UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE
        UCP_EP_PARAM_FIELD_ERR_HANDLER, UCP_EP_CLOSE_FLAG_FORCE
        UCP_AM_HANDLER_PARAM_FIELD_ID, UCP_AM_HANDLER_PARAM_FIELD_FLAGS
        UCP_AM_HANDLER_PARAM_FIELD_CB, UCP_AM_HANDLER_PARAM_FIELD_ARG
        UCP_AM_FLAG_WHOLE_MSG, UCP_AM_FLAG_PERSISTENT_DATA, UCP_AM_SEND_FLAG_EAGER
        UCP_AM_RECV_ATTR_FLAG_DATA
        UCP_OP_ATTR_FIELD_CALLBACK, UCP_OP_ATTR_FIELD_USER_DATA, UCP_OP_ATTR_FIELD_FLAGS
        UCP_OP_ATTR_FIELD_MEMORY_TYPE, UCS_MEMORY_TYPE_HOST
        UCP_MEM_MAP_PARAM_FIELD_ADDRESS, UCP_MEM_MAP_PARAM_FIELD_LENGTH
        UCP_MEM_MAP_PARAM_FIELD_PROT, UCP_MEM_MAP_PROT_LOCAL_READ, UCP_MEM_MAP_PROT_LOCAL_WRITE
        UCP_MEM_MAP_PROT_REMOTE_READ, UCP_MEM_MAP_PROT_REMOTE_WRITE
    bint UCS_PTR_IS_ERR(void* request)
    ucs_status_t UCS_PTR_STATUS(void* request)

    struct ucp_context
    struct ucp_worker
    struct ucp_ep
    struct ucp_mem
    struct ucp_rkey
    ctypedef struct ucp_config_t
    ctypedef struct ucp_address_t
    ctypedef struct ucp_params_t:
        uint64_t field_mask
        uint64_t features
        void (*request_init)(void* request) noexcept nogil
    ctypedef struct ucp_context_attr_t:
        uint64_t field_mask
        size_t request_size
    enum:
        UCP_PARAM_FIELD_REQUEST_INIT, UCP_ATTR_FIELD_REQUEST_SIZE
    ctypedef struct ucp_worker_params_t:
        uint64_t field_mask
        int thread_mode
    ctypedef struct ucp_err_handler_t:
        void (*cb)(void* argument, ucp_ep* ep, ucs_status_t status) noexcept nogil
        void* arg
    ctypedef struct ucp_ep_params_t:
        uint64_t field_mask
        const ucp_address_t* address
        int err_mode
        ucp_err_handler_t err_handler
    ctypedef struct ucp_am_recv_param_t:
        uint64_t recv_attr
    ctypedef struct ucp_am_handler_param_t:
        uint64_t field_mask
        unsigned id
        uint32_t flags
        ucs_status_t (*cb)(void* argument, const void* header, size_t header_length, void* data,
                           size_t length, const ucp_am_recv_param_t* how) noexcept nogil
        void* arg
    ctypedef struct ucp_request_param_t:
        uint32_t op_attr_mask
        uint32_t flags
        void (*on_end "cb.send")(void* request, ucs_status_t status, void* argument) noexcept nogil
        void* user_data
        int memory_type
    ctypedef struct ucp_mem_map_params_t:
        uint64_t field_mask
        void* address
        size_t length
        unsigned prot

ctypedef ucs_log_func_rc_t (*LogHandler)(
    const char* file, unsigned line, const char* function, ucs_log_level_t level,
    const ucs_log_component_config_t* part, const char* format, va_list arguments) noexcept nogil

cdef enum:
    MAX_VERSION = 24

# One loaded copy of UCX. It is never unloaded.
cdef struct Library:
    ucx_functions functions
    char version[MAX_VERSION]
    char path[PATH_MAX]
    pid_t process
    int contexts  # ours, which keep UCX's own thread running

cdef extern from * nogil:
    const char* ucp_get_version_string "UCX(ucp_get_version_string)"(const Library* ucx)
    const char* ucs_status_string "UCX(ucs_status_string)"(const Library* ucx, ucs_status_t status)
    void ucs_log_push_handler "UCX(ucs_log_push_handler)"(const Library* ucx, LogHandler handler)
    ucs_status_t ucp_config_read "UCX(ucp_config_read)"(
        const Library* ucx, const char* prefix, const char* file, ucp_config_t** config)
    ucs_status_t ucp_config_modify "UCX(ucp_config_modify)"(
        const Library* ucx, ucp_config_t* config, const char* name, const char* value)
    void ucp_config_print "UCX(ucp_config_print)"(
        const Library* ucx, const ucp_config_t* config, FILE* out, const char* title, int flags)
    void ucp_config_release "UCX(ucp_config_release)"(const Library* ucx, ucp_config_t* config)
    ucs_status_t ucp_init_version "UCX(ucp_init_version)"(
        const Library* ucx, unsigned major, unsigned minor, const ucp_params_t* params, const
        ucp_config_t* config, ucp_context** context)
    ucs_status_t ucp_context_query "UCX(ucp_context_query)"(
        const Library* ucx, ucp_context* context, ucp_context_attr_t* attributes)
    void ucp_context_print_info "UCX(ucp_context_print_info)"(
        const Library* ucx, ucp_context* context, FILE* out)
    void ucp_cleanup "UCX(ucp_cleanup)"(const Library* ucx, ucp_context* context)

    ucs_status_t ucp_worker_create "UCX(ucp_worker_create)"(
        const Library* ucx, ucp_context* context, const ucp_worker_params_t* params,
        ucp_worker** worker)
    void ucp_worker_destroy "UCX(ucp_worker_destroy)"(const Library* ucx, ucp_worker* worker)
    unsigned ucp_worker_progress "UCX(ucp_worker_progress)"(const Library* ucx, ucp_worker* worker)
    ucs_status_t ucp_worker_arm "UCX(ucp_worker_arm)"(const Library* ucx, ucp_worker* worker)
    ucs_status_t ucp_worker_get_efd "UCX(ucp_worker_get_efd)"(
        const Library* ucx, ucp_worker* worker, int* descriptor)
    ucs_status_t ucp_worker_get_address "UCX(ucp_worker_get_address)"(
        const Library* ucx, ucp_worker* worker, ucp_address_t** address, size_t* length)
    void ucp_worker_release_address "UCX(ucp_worker_release_address)"(
        const Library* ucx, ucp_worker* worker, ucp_address_t* address)
    ucs_status_t ucp_worker_set_am_recv_handler "UCX(ucp_worker_set_am_recv_handler)"(
        const Library* ucx, ucp_worker* worker, const ucp_am_handler_param_t* params)

    ucs_status_t ucp_ep_create "UCX(ucp_ep_create)"(
        const Library* ucx, ucp_worker* worker, const ucp_ep_params_t* params, ucp_ep** ep)
    void ucp_ep_print_info "UCX(ucp_ep_print_info)"(const Library* ucx, ucp_ep* ep, FILE* out)
    void* ucp_ep_close_nbx "UCX(ucp_ep_close_nbx)"(
        const Library* ucx, ucp_ep* ep, const ucp_request_param_t* params)
    void* ucp_ep_flush_nbx "UCX(ucp_ep_flush_nbx)"(
        const Library* ucx, ucp_ep* ep, const ucp_request_param_t* params)
    void* ucp_am_send_nbx "UCX(ucp_am_send_nbx)"(
        const Library* ucx, ucp_ep* ep, unsigned id, const void* header, size_t header_length, const
        void* data, size_t length, const ucp_request_param_t* params)
    void ucp_am_data_release "UCX(ucp_am_data_release)"(
        const Library* ucx, ucp_worker* worker, void* data)
    void* ucp_put_nbx "UCX(ucp_put_nbx)"(
        const Library* ucx, ucp_ep* ep, const void* data, size_t length, uint64_t address,
        ucp_rkey* key, const ucp_request_param_t* params)
    void* ucp_get_nbx "UCX(ucp_get_nbx)"(
        const Library* ucx, ucp_ep* ep, void* data, size_t length, uint64_t address, ucp_rkey* key,
        const ucp_request_param_t* params)
    ucs_status_t ucp_request_check_status "UCX(ucp_request_check_status)"(
        const Library* ucx, void* request)
    void ucp_request_free "UCX(ucp_request_free)"(const Library* ucx, void* request)

    ucs_status_t ucp_mem_map "UCX(ucp_mem_map)"(
        const Library* ucx, ucp_context* context, const ucp_mem_map_params_t* params,
        ucp_mem** memory)
    ucs_status_t ucp_mem_unmap "UCX(ucp_mem_unmap)"(
        const Library* ucx, ucp_context* context, ucp_mem* memory)
    ucs_status_t ucp_rkey_pack "UCX(ucp_rkey_pack)"(
        const Library* ucx, ucp_context* context, ucp_mem* memory, void** packed, size_t* length)
    void ucp_rkey_buffer_release "UCX(ucp_rkey_buffer_release)"(const Library* ucx, void* packed)
    ucs_status_t ucp_ep_rkey_unpack "UCX(ucp_ep_rkey_unpack)"(
        const Library* ucx, ucp_ep* ep, const void* packed, ucp_rkey** key)
    void ucp_rkey_destroy "UCX(ucp_rkey_destroy)"(const Library* ucx, ucp_rkey* key)
