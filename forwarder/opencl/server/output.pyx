"""Captures kernels' printf output, which drivers write to this process's standard output."""
from libc.stdio cimport fflush, stdout
from posix.fcntl cimport F_SETFL, O_APPEND, fcntl
from posix.types cimport off_t
from posix.unistd cimport STDOUT_FILENO, dup2, pread

from forwarder.opencl.protocol cimport OUTPUT, Completion, completion_of
from forwarder.opencl.server.pending cimport completion_add
from pyx.includes.linux cimport (
    MFD_CLOEXEC, memfd_create, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock,
)


cdef extern from "<fcntl.h>" nogil:
    enum:
        FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE
    int fallocate(int file, int mode, off_t offset, off_t length)

cdef enum:
    CHUNK = 32 << 10

cdef pthread_mutex_t lock
cdef int file  # not a pipe, which would block a kernel once it was full
cdef off_t taken


cdef void output_capture() noexcept nogil:
    global file
    file = memfd_create("kernel-output", MFD_CLOEXEC)
    fcntl(file, F_SETFL, O_APPEND)
    dup2(file, STDOUT_FILENO)


cdef void output_forward(Session* session) noexcept nogil:
    global taken
    cdef char text[CHUNK]
    cdef Completion completion = completion_of(OUTPUT, 0, 0)
    fflush(stdout)
    pthread_mutex_lock(&lock)
    cdef ssize_t length = pread(file, text, sizeof(text), taken)
    while length > 0:
        completion_add(session, &completion, text, length)
        taken += length
        fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, taken)
        length = pread(file, text, sizeof(text), taken)
    pthread_mutex_unlock(&lock)
