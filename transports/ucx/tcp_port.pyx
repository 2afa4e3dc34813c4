"""Keeps UCX's TCP port closed unless the user asks for it in UCX_TLS.

UCX carries out any put that arrives there, from anyone and to any address, even with RMA off.
"""
from libc.errno cimport ENODEV
from libc.stdio cimport FILE, fclose, snprintf
from libc.stdlib cimport free, getenv
from libc.string cimport strcmp, strcpy, strcspn, strlen, strncmp, strstr
from posix.stdio cimport open_memstream

from transports.common.host cimport engine, fail_memory
from transports.ucx.library cimport library_fail
from transports.ucx.ucp cimport *

cdef enum:
    LIST_CAPACITY = 1024


cdef bint is_tcp(const char* item) noexcept nogil:
    """Tests a list's first item. A backslash turns aliases off, and :aux limits it to wireup."""
    item += item[0] == c'\\'
    return strncmp(item, "tcp", 3) == 0 and strcspn(item, ",:") == 3


cdef const char* after_first(const char* items) noexcept nogil:
    items += strcspn(items, ",")
    return items + (items[0] != 0)


cdef bint tcp_is_requested() noexcept nogil:
    cdef const char* items = getenv("UCX_TLS")
    if items == NULL or items[0] == c'^':
        return False
    while items[0] and not is_tcp(items):
        items = after_first(items)
    return items[0] != 0


cdef void write_without_tcp(const char* items, char* out) noexcept nogil:
    cdef bint denies = items[0] == c'^'
    # A transport that is denied may still serve as an auxiliary one.
    strcpy(out, "^tcp,tcp:aux")
    if strcmp(items, "all") == 0:
        return
    if not denies:
        out[0] = 0
    items += denies
    while items[0]:
        if not is_tcp(items):
            snprintf(out + strlen(out), LIST_CAPACITY - strlen(out), "%.*s%.*s", out[0] != 0, ",",
                     <int>strcspn(items, ","), items)
        items = after_first(items)


cdef int tcp_exclude(Library* ucx, ucp_config_t* config) noexcept nogil:
    """The list may come from one of UCX's files, and UCX shows it only by printing."""
    cdef char items[LIST_CAPACITY]
    cdef char* report = NULL
    cdef size_t length
    cdef FILE* stream = open_memstream(&report, &length)
    if stream == NULL:
        return fail_memory()
    ucp_config_print(ucx, config, stream, NULL, UCS_CONFIG_PRINT_CONFIG)
    fclose(stream)
    cdef char* line = strstr(report, "\nUCX_TLS=") if report != NULL else NULL
    if line != NULL:
        line += strlen("\nUCX_TLS=")
        line[strcspn(line, "\n")] = 0
    write_without_tcp(line if line != NULL else <char*>"all", items)
    free(report)
    cdef ucs_status_t status = ucp_config_modify(ucx, config, "TLS", items)
    return 0 if status == UCS_OK else library_fail(ucx, ENODEV, "disable its tcp transport", status)


cdef int tcp_check_excluded(Library* ucx, ucp_context* context) noexcept nogil:
    """Releases differ in how they read a list, and another might give tcp an alias."""
    cdef char* report = NULL
    cdef size_t length
    cdef FILE* stream = open_memstream(&report, &length)
    if stream == NULL:
        return fail_memory()
    ucp_context_print_info(ucx, context, stream)
    fclose(stream)
    cdef bint has_tcp = report == NULL or strstr(report, " tcp/") != NULL
    free(report)
    return (engine().fail(ENODEV,
                          "UCX would open its TCP port, although UCX_TLS does not ask for tcp")
            if has_tcp else 0)
