# What event loops keep in an endpoint. core/types.pxd includes this file.

cdef struct Watch:
    int waiting_watchers
    int strict_watchers
    int descriptor  # valid once its watcher has a callback
    bint descriptor_raised
    Watcher descriptor_watcher
