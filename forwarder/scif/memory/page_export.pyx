"""Lends pages to another process, as the files behind them.

Each file is opened afresh and given a lock. The borrower's mapping keeps that description alive, so
the lock tells how long the loan lasts, through a plain munmap or a crash.
"""
from libc.errno cimport ECONNRESET, ENOMEM, EOPNOTSUPP, errno
from libc.stdint cimport uint64_t, uintptr_t
from posix.mman cimport MAP_FAILED, MAP_FIXED, MAP_SHARED, mmap, mprotect
from posix.unistd cimport close

from forwarder.scif.common.mappings cimport map_again
from forwarder.scif.common.stream cimport wire_get_file, wire_put_file
from forwarder.scif.memory.pages cimport (
    Piece, file_of, pages_mark_exported, pages_new, pages_seal, pages_unpin, piece_add,
    piece_keep_file,
)
from forwarder.scif.memory.proc_maps cimport MapReader, Mapping, maps_close, maps_next, maps_open
from forwarder.scif.memory.shared_files cimport file_behind, file_reopen

# A piece as it travels, with its file if there is one.
cdef struct Parcel:
    uint64_t position, length, file_offset
    uint64_t origin, device, inode


cdef int lend(Pages* pages, const Piece* piece, bint writable) noexcept nogil:
    if file_of(piece) < 0:  # the program's own, whose locks are its business
        return file_behind(piece.memory, writable)
    cdef int file = file_reopen(file_of(piece), writable)
    pages_mark_exported(pages, file)
    return file


cdef void pages_send(Wire* wire, Pages* pages, uint64_t start, uint64_t length, uint64_t position,
                     bint writable) noexcept nogil:
    cdef const Piece* piece = pages.pieces
    cdef uint64_t at, first, end
    cdef Parcel parcel
    cdef int file
    while piece != NULL and not wire.broken:
        at = piece.memory - pages.memory
        first, end = max(at, start), min(at + piece.length, start + length)
        if first < end:
            parcel = Parcel(position + first - start, end - first, piece.file_offset + first - at,
                            <uintptr_t>piece.origin + first - at, piece.device, piece.inode)
            file = lend(pages, piece, writable)
            wire_put_file(wire, &parcel, sizeof(parcel), file)
            if file >= 0:
                close(file)
        piece = piece.next


cdef int map_inherited(const Parcel* parcel, char* place, int protection) noexcept nogil:
    """Anonymous shared memory has no file to send, but a relative has it at the same address."""
    cdef MapReader reader
    cdef Mapping mapping
    cdef char* origin = <char*>parcel.origin
    if maps_open(&reader, origin, origin + parcel.length) < 0:
        return -ENOMEM
    cdef bint same = (maps_next(&reader, &mapping) and mapping.shared and mapping.start == origin
                      and mapping.end == origin + parcel.length
                      and mapping.device == parcel.device and mapping.inode == parcel.inode
                      and mapping.file_offset == parcel.file_offset)
    maps_close(&reader)
    if (not same or map_again(origin, parcel.length, place) == NULL
            or mprotect(place, parcel.length, protection) < 0):
        return -EOPNOTSUPP
    return 0


cdef int unpack(const Parcel* parcel, int file, Pages* pages, int protection) noexcept nogil:
    """Takes over the file."""
    cdef Piece* piece = piece_add(pages, parcel.position, parcel.length)
    if piece == NULL:
        close(file)
        return -ENOMEM
    piece.origin, piece.file_offset = <char*>parcel.origin, parcel.file_offset
    piece.device, piece.inode = parcel.device, parcel.inode
    if file < 0:
        return map_inherited(parcel, piece.memory, protection)
    cdef int result = 0
    if mmap(piece.memory, piece.length, protection, MAP_SHARED | MAP_FIXED, file,
            piece.file_offset) == MAP_FAILED:
        result = -errno
    piece_keep_file(piece, file)
    return result


cdef int pages_receive(Wire* wire, uint64_t length, int protection, Pages** out) noexcept nogil:
    cdef Parcel parcel
    cdef uint64_t covered = 0
    cdef int file = -1
    cdef Pages* pages = pages_new(length)
    cdef int result = 0 if pages != NULL else -ENOMEM
    while covered < length:  # to the end even after a failure, so that a reply can follow
        if not wire_get_file(wire, &parcel, sizeof(parcel), &file) or not (
                0 < parcel.length <= length - covered
                and parcel.position <= length - parcel.length):
            result, wire.broken, parcel.length = -ECONNRESET, True, length - covered
        covered += parcel.length
        if result == 0:
            result = unpack(&parcel, file, pages, protection)
        elif file >= 0:
            close(file)
    if result == 0:
        out[0] = pages_seal(pages)
    elif pages != NULL:
        pages_unpin(pages)
    return result
