# An endpoint's windows. core/types.pxd includes this file.

cdef struct EndpointWindows:
    WindowTable local  # ours; each entry holds its window
    size_t listener_count  # how many of those are the listener's
    uint64_t next_offset  # for the next window without a fixed one
    bint exposed  # the peer or the link can access our windows directly, so we cannot revoke them
    WindowTable remote  # the peer's
    uint64_t remote_ids  # the last id given to a RemoteWindow
    uint64_t remotes_closed
    bint remotes_changing  # MORE_FOLLOW: the peer's windows are not yet as it had them
    bint need_locks  # one of the peer's has needed a window lock
