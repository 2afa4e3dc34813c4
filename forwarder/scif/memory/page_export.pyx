"""Shares pages with another process of this host, by sending it the files that back them."""
from libc.errno cimport ECONNRESET, ENOMEM, EOPNOTSUPP, errno
from libc.stdint cimport uintptr_t
from posix.mman cimport MAP_FAILED, MAP_FIXED, MAP_SHARED, mmap, mprotect
from posix.unistd cimport close

from forwarder.scif.common.mappings cimport map_again
from forwarder.scif.common.stream cimport stream_read_fd, stream_write_fd
from forwarder.scif.memory.pages cimport (
    Segment, file_of, pages_hide_from_fork, pages_mark_exported, pages_new, pages_unpin,
    segment_add, segment_keep_file,
)
from forwarder.scif.memory.proc_maps cimport MapReader, Mapping, maps_close, maps_next, maps_open
from forwarder.scif.memory.shared_files cimport file_reopen, open_mapped_file

# A segment on the socket. Its file comes with it, if there is one.
cdef struct SegmentHeader:
    uint64_t position, length, file_offset
    uint64_t origin, device, inode


cdef int open_for_export(Pages* pages, const Segment* segment, bint writable) noexcept nogil:
    if file_of(segment) < 0:  # the program's own file, on which we must take no lock
        return open_mapped_file(segment.memory, writable)
    cdef int file = file_reopen(file_of(segment), writable)
    pages_mark_exported(pages, file)
    return file


cdef void pages_export(Stream* stream, Pages* pages, uint64_t start, uint64_t length,
                       uint64_t position, bint writable) noexcept nogil:
    cdef const Segment* segment = pages.segments
    cdef uint64_t at, first, end
    cdef SegmentHeader header
    cdef int file
    while segment != NULL and not stream.broken:
        at = segment.memory - pages.memory
        first, end = max(at, start), min(at + segment.length, start + length)
        if first < end:
            header = SegmentHeader(
                position + first - start, end - first, segment.file_offset + first - at,
                <uintptr_t>segment.origin + first - at, segment.device, segment.inode)
            file = open_for_export(pages, segment, writable)
            stream_write_fd(stream, &header, sizeof(header), file)
            if file >= 0:
                close(file)
        segment = segment.next


cdef int map_inherited(const SegmentHeader* header, char* address, int protection) noexcept nogil:
    """Anonymous shared memory has no file, but a fork may have left it at the same address here."""
    cdef MapReader reader
    cdef Mapping mapping
    cdef char* origin = <char*>header.origin
    if maps_open(&reader, origin, origin + header.length) < 0:
        return -ENOMEM
    cdef bint same = (maps_next(&reader, &mapping) and mapping.shared
                      and mapping.start == origin and mapping.end == origin + header.length
                      and mapping.device == header.device and mapping.inode == header.inode
                      and mapping.file_offset == header.file_offset)
    maps_close(&reader)
    if (not same or map_again(origin, header.length, address) == NULL
            or mprotect(address, header.length, protection) < 0):
        return -EOPNOTSUPP
    return 0


cdef int map_segment(const SegmentHeader* header, int file, Pages* pages,
                     int protection) noexcept nogil:
    """Takes over the file."""
    cdef Segment* segment = segment_add(pages, header.position, header.length)
    if segment == NULL:
        close(file)
        return -ENOMEM
    segment.origin, segment.file_offset = <char*>header.origin, header.file_offset
    segment.device, segment.inode = header.device, header.inode
    if file < 0:
        return map_inherited(header, segment.memory, protection)
    cdef int result = 0
    if mmap(segment.memory, segment.length, protection, MAP_SHARED | MAP_FIXED, file,
            segment.file_offset) == MAP_FAILED:
        result = -errno
    segment_keep_file(segment, file)
    return result


cdef int pages_import(Stream* stream, uint64_t length, int protection, Pages** out) noexcept nogil:
    cdef SegmentHeader header
    cdef uint64_t covered = 0
    cdef int file = -1
    cdef Pages* pages = pages_new(length)
    cdef int result = 0 if pages != NULL else -ENOMEM
    while covered < length:  # to the end even after a failure, so that a response can follow
        if not stream_read_fd(stream, &header, sizeof(header), &file) or not (
                0 < header.length <= length - covered
                and header.position <= length - header.length):
            result, stream.broken, header.length = -ECONNRESET, True, length - covered
        covered += header.length
        if result == 0:
            result = map_segment(&header, file, pages, protection)
        elif file >= 0:
            close(file)
    if result == 0:
        out[0] = pages_hide_from_fork(pages)
    elif pages != NULL:
        pages_unpin(pages)
    return result
