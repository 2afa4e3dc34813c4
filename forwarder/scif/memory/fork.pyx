"""Gives a forked child private copies of the pages that registration made shared."""
from libc.stdint cimport UINTPTR_MAX, uintptr_t
from libc.string cimport memcmp, memcpy
from posix.mman cimport PROT_READ, mprotect, munmap

from forwarder.scif.common.mappings cimport map_again, map_private, move_mapping
from forwarder.scif.memory.pages cimport (
    Backing, pages_any_moved, pages_forget, pages_lock, pages_moved, pages_share_with_child,
    pages_unlock,
)
from forwarder.scif.memory.proc_maps cimport MapReader, Mapping, maps_close, maps_next, maps_open
from forwarder.scif.memory.remap cimport remap_keeps_stores, remap_pages
from forwarder.scif.memory.shared_files cimport record_shared_memory
from pyx.includes.linux cimport pthread_atfork


cdef enum:
    FRAMES_ABOVE = 1024  # how far fork's own frames reach from a handler's
    FRAMES_BELOW = 16384
    BLOCK = 4096

# Each is a mapping of its own, because the heap may be among the shared pages.
cdef struct Copy:
    Copy* next
    char* address
    size_t length
    int protection
    bint in_heap
    char* contents  # NULL when memory ran out
    char* shared    # set while the parent has been given private pages as well

cdef Copy* copies


cdef void list_copies() noexcept nogil:
    global copies
    cdef MapReader reader
    cdef Mapping mapping
    cdef Copy* copy
    cdef const Backing* backing
    cdef size_t length
    if not pages_any_moved() or maps_open(&reader, NULL, <char*>UINTPTR_MAX) < 0:
        return
    while maps_next(&reader, &mapping):
        backing = pages_moved(&mapping)
        copy = <Copy*>map_private(sizeof(Copy)) if backing != NULL else NULL
        if copy != NULL:
            length = mapping.end - mapping.start
            copy[0] = Copy(next=copies, address=mapping.start, length=length, shared=NULL,
                           protection=mapping.protection, in_heap=backing.in_heap,
                           contents=map_private(length))
            copies = copy
    maps_close(&reader)


cdef void fill_both(char* fresh, const char* current, char* baseline, size_t length) noexcept nogil:
    memcpy(baseline, current, length)
    memcpy(fresh, baseline, length)


cdef void fill_changes(char* shared, const char* current, char* baseline,
                       size_t length) noexcept nogil:
    cdef size_t block, at
    for block in range(length // BLOCK):
        if memcmp(current + block * BLOCK, baseline + block * BLOCK, BLOCK) != 0:
            for at in range(block * BLOCK, (block + 1) * BLOCK):
                if current[at] != baseline[at]:  # the other bytes may have been written by a peer
                    shared[at] = current[at]


cdef void make_private(Copy* copy) noexcept nogil:
    """Makes the parent's pages private until the fork is over, so that the kernel copies them."""
    copy.shared = map_again(copy.address, copy.length, NULL)
    cdef char* fresh = map_private(copy.length) if copy.shared != NULL else NULL
    if fresh != NULL:
        remap_pages(copy.address, copy.length, copy.protection, True, fresh, fill_both,
                    copy.contents)
    else:
        memcpy(copy.contents, copy.address, copy.length)


cdef void take_copy(Copy* copy) noexcept nogil:
    cdef uintptr_t frame = <uintptr_t>&copy, start = <uintptr_t>copy.address
    # A copy will not do for the stack that fork is running on. Nor for the heap: malloc locks its
    # arenas only after this handler, so a copy of its records might be out of date.
    if ((start < frame + FRAMES_ABOVE and frame - FRAMES_BELOW < start + copy.length)
            or (copy.in_heap and remap_keeps_stores())):
        make_private(copy)
    elif copy.protection & PROT_READ:
        memcpy(copy.contents, copy.address, copy.length)
    elif mprotect(copy.address, copy.length, PROT_READ) == 0:
        memcpy(copy.contents, copy.address, copy.length)
        mprotect(copy.address, copy.length, copy.protection)


cdef void before_fork() noexcept nogil:
    pages_lock()
    record_shared_memory()
    pages_share_with_child()
    list_copies()  # these use the heap, so they end before the first copy is taken
    cdef Copy* copy = copies
    while copy != NULL:
        if copy.contents != NULL:
            take_copy(copy)
        copy = copy.next


cdef void free_first_copy() noexcept nogil:
    global copies
    cdef Copy* copy = copies
    copies = copy.next
    if copy.contents != NULL:
        munmap(copy.contents, copy.length)
    munmap(copy, sizeof(Copy))


cdef void in_parent() noexcept nogil:
    while copies != NULL:
        if copies.shared != NULL:
            remap_pages(copies.address, copies.length, copies.protection, False, copies.shared,
                        fill_changes, copies.contents)
        free_first_copy()
    pages_unlock()


cdef void in_child() noexcept nogil:
    while copies != NULL:
        if copies.shared != NULL:
            munmap(copies.shared, copies.length)
        elif copies.contents != NULL and move_mapping(copies.contents, copies.length,
                                                      copies.protection, copies.address):
            copies.contents = NULL
        else:  # the child must not keep the parent's pages
            munmap(copies.address, copies.length)
        free_first_copy()
    pages_forget()
    pages_unlock()


cdef void pages_install_fork_handlers() noexcept nogil:
    record_shared_memory()
    pthread_atfork(before_fork, in_parent, in_child)
