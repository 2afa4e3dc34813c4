"""The pre-shared key's file: one line of hexadecimal digits that other users cannot read."""
from libc.errno cimport EACCES, EEXIST, EINVAL, EIO, ENAMETOOLONG, ENOENT, ENOTDIR, errno
from libc.stdio cimport snprintf
from libc.string cimport strcmp
from posix.fcntl cimport O_CLOEXEC, O_NONBLOCK, O_RDONLY, open
from posix.stat cimport S_ISREG, fstat, struct_stat
from posix.unistd cimport F_OK, access, close, fsync, geteuid, link, read, unlink

from pyx.base.errors cimport fail, fail_system, last_error
from pyx.base.files cimport folders_make_above
from pyx.base.settings.parse cimport VALUE_CAPACITY, path_expand
from pyx.base.settings.table cimport setting_find, setting_row
from pyx.base.text cimport text_trim
from pyx.includes.linux cimport PATH_MAX, dprintf, mkostemp, retried
from pyx.includes.openssl cimport (
    ERR_pop_to_mark, ERR_set_mark, OPENSSL_buf2hexstr_ex, OPENSSL_cleanse, OPENSSL_hexstr2buf_ex,
    RAND_bytes, init_without_atexit,
)
from pyx.includes.users cimport OVERFLOW_UID, every_user_has_an_id


cdef extern from "<sys/statvfs.h>" nogil:
    enum:
        ST_RDONLY
    struct file_system "statvfs":
        unsigned long f_flag
    int statvfs(const char* path, file_system* status)

cdef enum:
    KEY_DIGITS = 2 * KEY_LENGTH
    FILE_CAPACITY = 1024


cdef int add_creation_hint(int result) noexcept nogil:
    return fail(-result, "%s; set key_file to a copy of the peers' key, or make a new one with "
                "`(umask 077; openssl rand -hex 32 > FILE)`", last_error())


cdef int add_mount_hint(int result) noexcept nogil:
    return fail(-result, "%s; mount it as root's, with mode 0440 and a group of this process (in "
                "Kubernetes, give the secret's volume `defaultMode: 0440` and the pod an "
                "`fsGroup`)", last_error())


cdef int cannot_create(const char* path) noexcept nogil:
    return add_creation_hint(fail_system("cannot create the key file %s", path))


cdef int write_new_key(int file, const char* path) noexcept nogil:
    cdef unsigned char key[KEY_LENGTH]
    cdef char line[KEY_DIGITS + 1]
    try:
        init_without_atexit()
        if (RAND_bytes(key, KEY_LENGTH) != 1
                or OPENSSL_buf2hexstr_ex(line, sizeof(line), NULL, key, KEY_LENGTH, 0) != 1):
            return fail(EIO, "OpenSSL gave no random bytes for the key file %s", path)
        if dprintf(file, "%s\n", line) < 0 or retried(fsync(file)) < 0:
            return cannot_create(path)
        return 0
    finally:
        OPENSSL_cleanse(key, sizeof(key))
        OPENSSL_cleanse(line, sizeof(line))


cdef int create(const char* path) noexcept nogil:
    cdef char temporary[PATH_MAX]
    if snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path) >= PATH_MAX:
        return fail(ENAMETOOLONG, "the key file's path is too long; set key_file to a shorter one")
    cdef int file = mkostemp(temporary, O_CLOEXEC) if folders_make_above(temporary) == 0 else -1
    if file < 0:
        return cannot_create(path)
    cdef int result = write_new_key(file, path)
    close(file)
    # Unlike rename, link never replaces the key of a process that got there first.
    if result == 0 and link(temporary, path) < 0 and errno != EEXIST:
        result = cannot_create(path)
    unlink(temporary)
    return result


cdef int decode(char* text, const char* path, unsigned char* key) noexcept nogil:
    cdef size_t length = 0
    init_without_atexit()
    ERR_set_mark()
    cdef bint valid = OPENSSL_hexstr2buf_ex(key, KEY_LENGTH, &length, text_trim(text), 0) == 1
    ERR_pop_to_mark()
    if valid and length == KEY_LENGTH:
        return 0
    return fail(EINVAL, "the key file %s is not one line of %d hexadecimal digits; copy it again "
                "from a peer, or make a new key with `openssl rand -hex 32`", path, <int>KEY_DIGITS)


cdef bint is_on_read_only_mount(const char* path) noexcept nogil:
    cdef file_system mount
    return statvfs(path, &mount) == 0 and mount.f_flag & ST_RDONLY


cdef int check_mode(const struct_stat* status, const char* path) noexcept nogil:
    """Refuses a key that other users can access. Root may share one with a group, as a mounted
    secret does. A read-only mount allows no more than that, since the file may be mounted elsewhere
    too."""
    cdef bint read_only = is_on_read_only_mount(path)
    # In a user namespace, the machine's root may have no id.
    cdef bint is_roots = status.st_uid == 0 or (status.st_uid == OVERFLOW_UID
                                                and not every_user_has_an_id())
    # A key that root keeps for itself is held to the same rule as any user's.
    cdef bint is_shared = is_roots and (geteuid() != 0 or read_only or not status.st_mode & 0o200)
    if not status.st_mode & (0o026 if is_shared else 0o066):
        return 0
    fail(EACCES, "the key file %s is open to other users (mode %03o)", path,
         <unsigned>(status.st_mode & 0o777))
    if read_only:
        return add_mount_hint(-EACCES)
    return fail(EACCES, "%s; run chmod 600 on it, or chmod 440 if root shares it with a group",
                last_error())


cdef int read_key(int file, const char* path, unsigned char* key) noexcept nogil:
    cdef struct_stat status
    if fstat(file, &status) < 0:
        return fail_system("cannot read the key file %s", path)
    if not S_ISREG(status.st_mode):
        return fail(EINVAL, "the key file %s is not a regular file; set key_file to one", path)
    if check_mode(&status, path) < 0:
        return -EACCES
    cdef char text[FILE_CAPACITY]
    cdef ssize_t length = retried(read(file, text, sizeof(text)))
    if length < 0:
        return fail_system("cannot read the key file %s", path)
    text[length if length < FILE_CAPACITY else 0] = 0  # an oversized file is malformed
    cdef int result = decode(text, path, key)
    OPENSSL_cleanse(text, sizeof(text))
    return result


cdef bint is_default(const char* path) noexcept nogil:
    cdef char default_path[VALUE_CAPACITY]
    return (path_expand(setting_row(setting_find("key_file")).default_value, default_path) == 0
            and strcmp(path, default_path) == 0)


cdef int cannot_open(const char* path) noexcept nogil:
    cdef int cause = errno
    cdef int result = fail_system("cannot open the key file %s", path)
    if cause == EACCES and is_on_read_only_mount(path):
        return add_mount_hint(result)
    return add_creation_hint(result) if cause in (ENOENT, ENOTDIR, EACCES) else result


cdef int key_load(const char* path, unsigned char* key) noexcept nogil:
    if path[0] == c'~':
        return add_creation_hint(fail(EINVAL, "there is no home folder for the key file %s, since "
                                      "HOME is not set", path))
    cdef bint is_missing = access(path, F_OK) < 0 and errno == ENOENT
    cdef int result = create(path) if is_missing and is_default(path) else 0
    if result < 0:
        return result
    cdef int file = retried(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK))  # a FIFO would hang us
    if file < 0:
        return cannot_open(path)
    result = read_key(file, path, key)
    close(file)
    return result
