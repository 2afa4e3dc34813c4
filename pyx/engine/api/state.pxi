# An endpoint's watchers, under its lock. core/types.pxd includes this file.

cdef struct Watch:
    int waiting_watchers  # those with SKIFF_WATCH_WAITING
    int strict_watchers  # those without SKIFF_WATCH_LENIENT
    int descriptor  # skiff_descriptor's eventfd; valid once descriptor_watcher has a callback
    bint descriptor_raised  # it is readable
    Watcher descriptor_watcher
