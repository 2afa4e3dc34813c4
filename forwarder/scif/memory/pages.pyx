"""Pins pages without the kernel's help, by making them shared and mapping them a second time."""
from libc.errno cimport EFAULT, ENOMEM, errno
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset
from posix.fcntl cimport F_RDLCK, F_UNLCK, F_WRLCK, fcntl
from posix.mman cimport (
    MADV_DONTFORK, MADV_RANDOM, MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_PRIVATE, MAP_SHARED,
    PROT_NONE, PROT_READ, PROT_WRITE, madvise, mmap, munmap,
)
from posix.resource cimport RLIMIT_NOFILE, getrlimit, rlim_t, rlimit
from posix.stat cimport fstat, struct_stat
from posix.unistd cimport close, ftruncate

from forwarder.scif.abi cimport SCIF_PROT_WRITE
from forwarder.scif.common.mappings cimport map_again, map_private, map_shared
from forwarder.scif.memory.heap cimport is_in_heap, is_whole_block
from forwarder.scif.memory.proc_maps cimport MapReader, Mapping, maps_close, maps_next, maps_open
from forwarder.scif.memory.remap cimport swap_pages
from forwarder.scif.memory.shared_files cimport is_shared_with_nobody
from forwarder.scif.request cimport PINNED
from pyx.includes.atomic cimport atomic_add
from pyx.includes.linux cimport (
    F_ADD_SEALS, F_SEAL_GROW, F_SEAL_SHRINK, MADV_POPULATE_READ, MFD_ALLOW_SEALING, MFD_CLOEXEC,
    memfd_create, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock,
)


cdef extern from "<fcntl.h>" nogil:
    enum:
        F_OFD_GETLK, F_OFD_SETLK

cdef pthread_mutex_t lock
cdef Backing* backings  # those that have pieces
cdef Pages* unpinned    # but still on loan


cdef Backing* find_backing(const Mapping* mapping) noexcept nogil:
    cdef Backing* backing = backings if mapping.shared else NULL
    while backing != NULL and (backing.inode != mapping.inode or backing.device != mapping.device):
        backing = backing.next
    return backing


cdef bint is_home(const Backing* backing, const Mapping* mapping) noexcept nogil:
    """Whether this is still the program's mapping of the backing, not what came in its place."""
    return (mapping.shared and mapping.inode == backing.inode and mapping.device == backing.device
            and backing.address != NULL and mapping.start == backing.address + mapping.file_offset)


cdef void attach(Piece* piece, Backing* backing) noexcept nogil:
    global backings
    if backing.pieces == NULL:
        backing.next = backings
        backings = backing
    piece.backing = backing
    piece.sibling = backing.pieces
    backing.pieces = piece
    atomic_add(&backing.references, 1)


cdef void detach(Piece* piece) noexcept nogil:
    cdef Piece** sibling = &piece.backing.pieces
    cdef Backing** listed = &backings
    while sibling[0] != piece:
        sibling = &sibling[0].sibling
    sibling[0] = piece.sibling
    if piece.backing.pieces == NULL:
        while listed[0] != piece.backing:
            listed = &listed[0].next
        listed[0] = piece.backing.next


cdef int keep_unless_scarce(int file) noexcept nogil:
    # The descriptor only lets peers map the window, so half of them are left to the program.
    cdef rlimit limit
    if getrlimit(RLIMIT_NOFILE, &limit) == 0 and <rlim_t>file >= limit.rlim_cur // 2:
        close(file)
        return -1
    return file


cdef void piece_keep_file(Piece* piece, int file) noexcept nogil:
    cdef Backing* backing = <Backing*>calloc(1, sizeof(Backing))
    if backing == NULL:
        close(file)
        return
    backing.file = keep_unless_scarce(file)
    pages_lock()
    attach(piece, backing)
    pages_unlock()


cdef int move_to_file(const Mapping* mapping, Piece* piece) noexcept nogil:
    cdef struct_stat status
    cdef void* fresh = MAP_FAILED
    cdef int file = memfd_create("scif-window", MFD_CLOEXEC | MFD_ALLOW_SEALING)
    if file < 0:
        return -errno
    cdef Backing* backing = <Backing*>calloc(1, sizeof(Backing))
    if backing != NULL and ftruncate(file, piece.length) == 0 and fstat(file, &status) == 0:
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW)
        fresh = mmap(NULL, piece.length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
    if fresh == MAP_FAILED:
        free(backing)
        close(file)
        return -ENOMEM
    backing.file = keep_unless_scarce(file)
    backing.device, backing.inode = status.st_dev, status.st_ino
    backing.address, backing.was_shared = mapping.start, mapping.shared
    backing.in_heap = is_in_heap(mapping)
    piece.file_offset, piece.device, piece.inode = 0, backing.device, backing.inode
    attach(piece, backing)
    return swap_pages(mapping.start, piece.length, mapping.protection, mapping.shared, <char*>fresh,
                      NULL, NULL)


cdef int pin_mapping(const Mapping* mapping, Piece* piece) noexcept nogil:
    cdef Backing* backing = find_backing(mapping)
    cdef int result = 0
    piece.origin, piece.file_offset = mapping.start, mapping.file_offset
    piece.device, piece.inode = mapping.device, mapping.inode
    if backing != NULL:
        attach(piece, backing)
    elif not mapping.shared or is_shared_with_nobody(mapping):
        result = move_to_file(mapping, piece)
    if result < 0:
        return result
    if map_again(mapping.start, piece.length, piece.memory) == NULL:
        return -ENOMEM if errno == ENOMEM else -EFAULT
    if madvise(piece.memory, piece.length, MADV_POPULATE_READ) < 0 and errno == EFAULT:
        return -EFAULT
    if piece.backing != NULL and is_whole_block(mapping):
        # Grown, it would pass the file's end. As two mappings it cannot grow, and realloc copies.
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


cdef Piece* piece_add(Pages* pages, size_t position, size_t length) noexcept nogil:
    cdef Piece* piece = <Piece*>calloc(1, sizeof(Piece))
    if piece != NULL:
        piece.memory, piece.length = pages.memory + position, length
        piece.next, pages.pieces = pages.pieces, piece
    return piece


cdef Pages* pages_seal(Pages* pages) noexcept nogil:
    madvise(pages.memory, pages.length, MADV_DONTFORK)
    return pages


cdef int pin_range(char* address, size_t length, int needed, Pages* pages) noexcept nogil:
    """Pins each mapping of the range. With `pages` NULL it only checks them."""
    cdef MapReader reader
    cdef Mapping mapping
    cdef Piece* piece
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
            piece = piece_add(pages, done, mapping.end - mapping.start)
            result = pin_mapping(&mapping, piece) if piece != NULL else -ENOMEM
        done = mapping.end - address
    maps_close(&reader)
    return result


cdef int pages_of(Order* order, Pages** pinned) noexcept nogil:
    if order.traits & PINNED:
        order.traits &= ~PINNED
        pinned[0] = <Pages*>order.local
        return 0
    cdef char* address = <char*>order.local
    cdef int needed = PROT_READ | (PROT_WRITE if order.op & SCIF_PROT_WRITE else 0)
    if order.local + order.length < order.local:
        return -EFAULT
    cdef int result = pin_range(address, order.length, needed, NULL)
    if result < 0:
        return result
    cdef Pages* pages = pages_new(order.length)
    if pages == NULL:
        return -ENOMEM
    pages_lock()
    return_unpinned()
    result = pin_range(address, order.length, needed, pages)
    pages_seal(pages)
    pages_unlock()
    if result < 0:
        pages_unpin(pages)
    else:
        pinned[0] = pages
    return result


cdef short use_lock(const Pages* pages, int file, int command, short kind) noexcept nogil:
    # One byte stands for these pages, since a file may hold those of many windows.
    cdef flock lock
    memset(&lock, 0, sizeof(lock))
    lock.l_type, lock.l_start, lock.l_len = kind, <uintptr_t>pages, 1
    return lock.l_type if fcntl(file, command, &lock) == 0 else F_UNLCK


cdef void pages_mark_exported(Pages* pages, int file) noexcept nogil:
    pages.lent = True
    use_lock(pages, file, F_OFD_SETLK, F_RDLCK)


cdef bint is_on_loan(const Pages* pages) noexcept nogil:
    cdef const Piece* piece = pages.pieces if pages.lent else NULL
    while piece != NULL and (file_of(piece) < 0
                             or use_lock(pages, file_of(piece), F_OFD_GETLK, F_WRLCK) == F_UNLCK):
        piece = piece.next
    return piece != NULL


cdef void restore_unneeded(const Backing* backing, const Mapping* mapping) noexcept nogil:
    """Moves back each run of the mapping that none of the backing's pieces covers."""
    cdef char* at = mapping.start
    cdef char* stop
    cdef char* first
    cdef char* fresh
    cdef Piece* piece
    while at < mapping.end:
        stop = mapping.end
        piece = backing.pieces
        while piece != NULL:
            first = backing.address + piece.file_offset
            if first <= at < first + piece.length:
                break
            if at < first < stop:
                stop = first
            piece = piece.sibling
        if piece != NULL:
            at = backing.address + piece.file_offset + piece.length
            continue
        fresh = map_shared(stop - at) if backing.was_shared else map_private(stop - at)
        if fresh != NULL:  # or else the pages stay shared, with their contents
            swap_pages(at, stop - at, mapping.protection, True, fresh, NULL, NULL)
        at = stop


cdef void restore(const Piece* piece) noexcept nogil:
    cdef MapReader reader
    cdef Mapping mapping
    cdef char* start = piece.backing.address + piece.file_offset
    if piece.backing.address == NULL or maps_open(&reader, start, start + piece.length) < 0:
        return
    while maps_next(&reader, &mapping):
        if is_home(piece.backing, &mapping):
            restore_unneeded(piece.backing, &mapping)
    maps_close(&reader)


cdef void return_unpinned() noexcept nogil:
    cdef Pages** link = &unpinned
    cdef Piece* piece
    while link[0] != NULL:
        pages = link[0]
        if is_on_loan(pages):
            link = &pages.next
            continue
        link[0], piece = pages.next, pages.pieces
        while piece != NULL:
            if piece.backing != NULL:
                detach(piece)
                restore(piece)
            piece = piece.next
        pages_release(pages)


cdef void pages_unpin(Pages* pages) noexcept nogil:
    global unpinned
    pages_lock()
    pages.next, unpinned = unpinned, pages
    return_unpinned()
    pages_unlock()


cdef bint pages_would_stay(const Pages* pages) noexcept nogil:
    cdef const Piece* piece = pages.pieces
    pages_lock()
    while (piece != NULL and piece.backing != NULL and piece.backing.address != NULL
           and piece.backing.pieces == piece and piece.sibling == NULL):
        piece = piece.next
    pages_unlock()
    return piece != NULL or is_on_loan(pages)


cdef int64_t pages_hand_over(Pages* pages, char* place, bint fixed) noexcept nogil:
    cdef const Piece* piece = pages.pieces
    pages_lock()  # the place may hold registered pages that are being moved back
    place = <char*>mmap(place, pages.length, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (MAP_FIXED if fixed else 0), -1, 0)
    cdef int64_t result = -errno if <void*>place == MAP_FAILED else <int64_t><uintptr_t>place
    while result >= 0 and piece != NULL:
        if map_again(piece.memory, piece.length, place + (piece.memory - pages.memory)) == NULL:
            munmap(place, pages.length)
            result = -ENOMEM
        piece = piece.next
    pages_unlock()
    if result >= 0:
        madvise(place, pages.length, MADV_POPULATE_READ)
    pages_unpin(pages)
    return result


cdef void pages_release(void* context) noexcept nogil:
    cdef Pages* pages = <Pages*>context
    cdef Piece* piece
    if atomic_add(&pages.references, -1) > 0:
        return
    munmap(pages.memory, pages.length)
    while pages.pieces != NULL:
        piece = pages.pieces
        pages.pieces = piece.next
        if piece.backing != NULL and atomic_add(&piece.backing.references, -1) == 0:
            if piece.backing.file >= 0:
                close(piece.backing.file)
            free(piece.backing)
        free(piece)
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
    return backing if backing != NULL and is_home(backing, mapping) else NULL


cdef void pages_forget() noexcept nogil:
    global backings, unpinned
    unpinned = NULL
    while backings != NULL:
        if backings.file >= 0:
            close(backings.file)
        backings = backings.next
