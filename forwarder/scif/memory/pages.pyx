"""Pins pages without the kernel's help, by making them shared and mapping them a second time."""
from libc.errno cimport EFAULT, ENOMEM, errno
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset
from posix.fcntl cimport F_RDLCK, F_UNLCK, F_WRLCK, fcntl, flock
from posix.mman cimport (
    MADV_DONTFORK, MADV_RANDOM, MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_PRIVATE, MAP_SHARED,
    PROT_NONE, PROT_READ, PROT_WRITE, madvise, mmap, munmap,
)
from posix.stat cimport fstat, struct_stat
from posix.unistd cimport close, ftruncate

from forwarder.scif.abi cimport SCIF_PROT_WRITE
from forwarder.scif.common.mappings cimport map_again, map_private, map_shared
from forwarder.scif.memory.proc_maps cimport (
    MapReader, is_in_heap, is_whole_block, maps_close, maps_next, maps_open,
)
from forwarder.scif.memory.remap cimport remap_pages
from forwarder.scif.memory.shared_files cimport is_unshared
from forwarder.scif.request cimport PINNED
from pyx.includes.atomic cimport atomic_add
from pyx.includes.limits cimport descriptor_limit
from pyx.includes.linux cimport (
    F_ADD_SEALS, F_OFD_GETLK, F_OFD_SETLK, F_SEAL_GROW, F_SEAL_SHRINK, MADV_POPULATE_READ,
    MFD_ALLOW_SEALING, MFD_CLOEXEC, memfd_create, pthread_mutex_lock, pthread_mutex_t,
    pthread_mutex_unlock,
)

cdef pthread_mutex_t lock
cdef Backing* backings  # those that have segments
cdef Pages* unpinned    # but still mapped by an importer


cdef Backing* find_backing(const Mapping* mapping) noexcept nogil:
    cdef Backing* backing = backings if mapping.shared else NULL
    while backing != NULL and (backing.inode != mapping.inode or backing.device != mapping.device):
        backing = backing.next
    return backing


cdef bint is_original_mapping(const Backing* backing, const Mapping* mapping) noexcept nogil:
    """Whether this is still the program's mapping of the backing, and has not been replaced."""
    return (mapping.shared and mapping.inode == backing.inode and mapping.device == backing.device
            and backing.address != NULL and mapping.start == backing.address + mapping.file_offset)


cdef void attach(Segment* segment, Backing* backing) noexcept nogil:
    global backings
    if backing.segments == NULL:
        backing.next = backings
        backings = backing
    segment.backing = backing
    segment.sibling = backing.segments
    backing.segments = segment
    atomic_add(&backing.references, 1)


cdef void detach(Segment* segment) noexcept nogil:
    cdef Segment** sibling = &segment.backing.segments
    cdef Backing** listed = &backings
    while sibling[0] != segment:
        sibling = &sibling[0].sibling
    sibling[0] = segment.sibling
    if segment.backing.segments == NULL:
        while listed[0] != segment.backing:
            listed = &listed[0].next
        listed[0] = segment.backing.next


cdef int keep_unless_scarce(int file) noexcept nogil:
    # The descriptor only lets peers map the window, so half of them are left to the program.
    if file >= descriptor_limit() // 2:
        close(file)
        return -1
    return file


cdef void segment_keep_file(Segment* segment, int file) noexcept nogil:
    cdef Backing* backing = <Backing*>calloc(1, sizeof(Backing))
    if backing == NULL:
        close(file)
        return
    backing.file = keep_unless_scarce(file)
    pages_lock()
    attach(segment, backing)
    pages_unlock()


cdef int move_to_file(const Mapping* mapping, Segment* segment) noexcept nogil:
    cdef struct_stat status
    cdef void* fresh = MAP_FAILED
    cdef int file = memfd_create("scif-window", MFD_CLOEXEC | MFD_ALLOW_SEALING)
    if file < 0:
        return -errno
    cdef Backing* backing = <Backing*>calloc(1, sizeof(Backing))
    if backing != NULL and ftruncate(file, segment.length) == 0 and fstat(file, &status) == 0:
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW)
        fresh = mmap(NULL, segment.length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
    if fresh == MAP_FAILED:
        free(backing)
        close(file)
        return -ENOMEM
    backing.file = keep_unless_scarce(file)
    backing.device, backing.inode = status.st_dev, status.st_ino
    backing.address, backing.was_shared = mapping.start, mapping.shared
    backing.in_heap = is_in_heap(mapping)
    segment.file_offset, segment.device, segment.inode = 0, backing.device, backing.inode
    attach(segment, backing)
    return remap_pages(mapping.start, segment.length, mapping.protection, mapping.shared,
                       <char*>fresh, NULL, NULL)


cdef int pin_mapping(const Mapping* mapping, Segment* segment) noexcept nogil:
    cdef Backing* backing = find_backing(mapping)
    cdef int result = 0
    segment.origin, segment.file_offset = mapping.start, mapping.file_offset
    segment.device, segment.inode = mapping.device, mapping.inode
    if backing != NULL:
        attach(segment, backing)
    elif not mapping.shared or is_unshared(mapping):
        result = move_to_file(mapping, segment)
    if result < 0:
        return result
    if map_again(mapping.start, segment.length, segment.memory) == NULL:
        return -ENOMEM if errno == ENOMEM else -EFAULT
    if madvise(segment.memory, segment.length, MADV_POPULATE_READ) < 0 and errno == EFAULT:
        return -EFAULT
    if segment.backing != NULL and is_whole_block(mapping):
        # mremap would grow it past the file's end. Split in two it cannot grow, so realloc copies.
        madvise(mapping.start, 1, MADV_RANDOM)
    return 0


cdef Pages* pages_new(size_t length) noexcept nogil:
    cdef void* memory = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    if memory == MAP_FAILED:
        return NULL
    cdef Pages* pages = <Pages*>calloc(1, sizeof(Pages))
    if pages == NULL:
        munmap(memory, length)
    else:
        pages.memory, pages.length, pages.references = <char*>memory, length, 1
    return pages


cdef Segment* segment_add(Pages* pages, size_t position, size_t length) noexcept nogil:
    cdef Segment* segment = <Segment*>calloc(1, sizeof(Segment))
    if segment != NULL:
        segment.memory, segment.length = pages.memory + position, length
        segment.next, pages.segments = pages.segments, segment
    return segment


cdef Pages* pages_hide_from_fork(Pages* pages) noexcept nogil:
    madvise(pages.memory, pages.length, MADV_DONTFORK)
    return pages


cdef int pin_range(char* address, size_t length, int needed, Pages* pages) noexcept nogil:
    """Pins each mapping of the range. With `pages` NULL it only checks them."""
    cdef MapReader reader
    cdef Mapping mapping
    cdef Segment* segment
    cdef size_t done = 0
    cdef int result = maps_open(&reader, address, address + length)
    if result < 0:
        return result
    while result == 0 and done < length:
        if (not maps_next(&reader, &mapping) or mapping.start != address + done
                or (mapping.protection & needed) != needed):
            result = -EFAULT
            break
        if pages != NULL:
            segment = segment_add(pages, done, mapping.end - mapping.start)
            result = pin_mapping(&mapping, segment) if segment != NULL else -ENOMEM
        done = mapping.end - address
    maps_close(&reader)
    return result


cdef int pages_pin(Request* req, Pages** pinned) noexcept nogil:
    if req.options & PINNED:
        req.options &= ~PINNED
        pinned[0] = <Pages*>req.local
        return 0
    cdef char* address = <char*>req.local
    cdef int needed = PROT_READ | (PROT_WRITE if req.op & SCIF_PROT_WRITE else 0)
    if req.local + req.length < req.local:
        return -EFAULT
    cdef int result = pin_range(address, req.length, needed, NULL)
    if result < 0:
        return result
    cdef Pages* pages = pages_new(req.length)
    if pages == NULL:
        return -ENOMEM
    pages_lock()
    restore_unpinned()
    result = pin_range(address, req.length, needed, pages)
    pages_hide_from_fork(pages)
    pages_unlock()
    if result < 0:
        pages_unpin(pages)
    else:
        pinned[0] = pages
    return result


cdef short ofd_lock(const Pages* pages, int file, int command, short kind) noexcept nogil:
    # Locks one byte that is unique to these pages, since a file may hold those of many windows.
    cdef flock lock
    memset(&lock, 0, sizeof(lock))
    lock.l_type, lock.l_start, lock.l_len = kind, <uintptr_t>pages, 1
    return lock.l_type if fcntl(file, command, &lock) == 0 else F_UNLCK


cdef void pages_mark_exported(Pages* pages, int file) noexcept nogil:
    pages.exported = True
    ofd_lock(pages, file, F_OFD_SETLK, F_RDLCK)


cdef bint pages_still_mapped(const Pages* pages) noexcept nogil:
    cdef const Segment* segment = pages.segments if pages.exported else NULL
    while segment != NULL and (
            file_of(segment) < 0
            or ofd_lock(pages, file_of(segment), F_OFD_GETLK, F_WRLCK) == F_UNLCK):
        segment = segment.next
    return segment != NULL


cdef void restore_unneeded(const Backing* backing, const Mapping* mapping) noexcept nogil:
    """Moves back each part of the mapping that none of the backing's segments covers."""
    cdef char* at = mapping.start
    cdef char* stop
    cdef char* first
    cdef char* fresh
    cdef Segment* segment
    while at < mapping.end:
        stop = mapping.end
        segment = backing.segments
        while segment != NULL:
            first = backing.address + segment.file_offset
            if first <= at < first + segment.length:
                break
            if at < first < stop:
                stop = first
            segment = segment.sibling
        if segment != NULL:
            at = backing.address + segment.file_offset + segment.length
            continue
        fresh = map_shared(stop - at) if backing.was_shared else map_private(stop - at)
        if fresh != NULL:  # or else the pages stay shared, with their contents
            remap_pages(at, stop - at, mapping.protection, True, fresh, NULL, NULL)
        at = stop


cdef void restore(const Segment* segment) noexcept nogil:
    cdef MapReader reader
    cdef Mapping mapping
    cdef char* start = segment.backing.address + segment.file_offset
    if segment.backing.address == NULL or maps_open(&reader, start, start + segment.length) < 0:
        return
    while maps_next(&reader, &mapping):
        if is_original_mapping(segment.backing, &mapping):
            restore_unneeded(segment.backing, &mapping)
    maps_close(&reader)


cdef void restore_unpinned() noexcept nogil:
    cdef Pages** entry = &unpinned
    cdef Segment* segment
    while entry[0] != NULL:
        pages = entry[0]
        if pages_still_mapped(pages):
            entry = &pages.next
            continue
        entry[0], segment = pages.next, pages.segments
        while segment != NULL:
            if segment.backing != NULL:
                detach(segment)
                restore(segment)
            segment = segment.next
        pages_release(pages)


cdef void pages_unpin(Pages* pages) noexcept nogil:
    global unpinned
    pages_lock()
    pages.next, unpinned = unpinned, pages
    restore_unpinned()
    pages_unlock()


cdef bint pages_stay_shared(const Pages* pages) noexcept nogil:
    cdef const Segment* segment = pages.segments
    pages_lock()
    while (segment != NULL and segment.backing != NULL and segment.backing.address != NULL
           and segment.backing.segments == segment and segment.sibling == NULL):
        segment = segment.next
    pages_unlock()
    return segment != NULL or pages_still_mapped(pages)


cdef int64_t pages_map_for_user(Pages* pages, char* address, bint fixed) noexcept nogil:
    cdef const Segment* segment = pages.segments
    pages_lock()  # the address may hold registered pages that are being moved back
    address = <char*>mmap(address, pages.length, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | (MAP_FIXED if fixed else 0), -1, 0)
    cdef int64_t result = -errno if <void*>address == MAP_FAILED else <int64_t><uintptr_t>address
    while result >= 0 and segment != NULL:
        if map_again(segment.memory, segment.length,
                     address + (segment.memory - pages.memory)) == NULL:
            munmap(address, pages.length)
            result = -ENOMEM
        segment = segment.next
    pages_unlock()
    if result >= 0:
        madvise(address, pages.length, MADV_POPULATE_READ)
    pages_unpin(pages)
    return result


cdef void pages_release(void* context) noexcept nogil:
    cdef Pages* pages = <Pages*>context
    cdef Segment* segment
    if atomic_add(&pages.references, -1) > 0:
        return
    munmap(pages.memory, pages.length)
    while pages.segments != NULL:
        segment = pages.segments
        pages.segments = segment.next
        if segment.backing != NULL and atomic_add(&segment.backing.references, -1) == 0:
            if segment.backing.file >= 0:
                close(segment.backing.file)
            free(segment.backing)
        free(segment)
    free(pages)


cdef void pages_lock() noexcept nogil:
    pthread_mutex_lock(&lock)


cdef void pages_unlock() noexcept nogil:
    pthread_mutex_unlock(&lock)


cdef void pages_share_with_child() noexcept nogil:
    cdef Backing* backing = backings
    while backing != NULL:
        if backing.was_shared:
            backing.address = NULL
        backing = backing.next


cdef bint pages_any_moved() noexcept nogil:
    return backings != NULL


cdef const Backing* pages_moved(const Mapping* mapping) noexcept nogil:
    cdef Backing* backing = find_backing(mapping)
    return backing if backing != NULL and is_original_mapping(backing, mapping) else NULL


cdef void pages_forget() noexcept nogil:
    global backings, unpinned
    unpinned = NULL
    while backings != NULL:
        if backings.file >= 0:
            close(backings.file)
        backings = backings.next
