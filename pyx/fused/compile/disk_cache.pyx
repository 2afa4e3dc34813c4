"""The disk cache of compiled kernels. A file, named by its key, has a binary and a checksum."""
from libc.errno cimport EIO
from libc.stdio cimport snprintf
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, strspn
from posix.fcntl cimport AT_SYMLINK_NOFOLLOW, O_CLOEXEC, O_DIRECTORY, O_RDONLY, open
from posix.stat cimport fstat, fstatat, mkdir, struct_stat, utimensat
from posix.unistd cimport close, geteuid

from pyx.base.errors cimport fail
from pyx.base.files cimport (
    dirent, file_read_whole, file_write_whole, folders_make_above, scandirat, unlinkat,
)
from pyx.includes.api cimport skiff_settings_get
from pyx.includes.linux cimport PATH_MAX, gettid, renameat
from pyx.includes.openssl cimport init_without_atexit


cdef extern from "<openssl/evp.h>" nogil:
    ctypedef struct EVP_MD_CTX
    EVP_MD_CTX* EVP_MD_CTX_new()
    void EVP_MD_CTX_free(EVP_MD_CTX* context)
    const void* EVP_sha256()
    int EVP_DigestInit(EVP_MD_CTX* context, const void* method)
    int EVP_DigestUpdate(EVP_MD_CTX* context, const void* data, size_t length)
    int EVP_DigestFinal(EVP_MD_CTX* context, unsigned char* digest, unsigned* length)

cdef enum:
    KEY_DIGITS = 2 * DIGEST_SIZE
    NAME_CAPACITY = KEY_DIGITS + 32
    MAX_ENTRIES = 1024


cdef int digest_add(Digest* digest, const void* data, size_t length) noexcept nogil:
    init_without_atexit()
    cdef EVP_MD_CTX* context = EVP_MD_CTX_new()
    cdef bint done = (context != NULL and EVP_DigestInit(context, EVP_sha256()) == 1
                      and EVP_DigestUpdate(context, digest, sizeof(Digest)) == 1
                      and EVP_DigestUpdate(context, data, length) == 1
                      and EVP_DigestFinal(context, &digest.bytes[0], NULL) == 1)
    EVP_MD_CTX_free(context)
    return 0 if done else fail(EIO, "OpenSSL could not compute a kernel's SHA-256")


cdef int open_folder(const skiff_settings* settings) noexcept nogil:
    """Its files are executed, so it must belong to this user and be closed to others."""
    cdef char path[PATH_MAX]
    cdef struct_stat status
    if (snprintf(path, sizeof(path), "%s", skiff_settings_get(settings, "kernel_cache")) >= PATH_MAX
            or path[0] in b"~\0" or folders_make_above(path) < 0):
        return -1
    mkdir(path, 0o700)
    cdef int folder = open(path, O_RDONLY | O_CLOEXEC | O_DIRECTORY)
    if folder >= 0 and (fstat(folder, &status) < 0 or status.st_uid != geteuid()
                        or status.st_mode & 0o077):
        close(folder)
        return -1
    return folder


cdef void name_entry(const Digest* key, char* name) noexcept nogil:
    cdef int at
    for at in range(DIGEST_SIZE):
        snprintf(name + 2 * at, NAME_CAPACITY - 2 * at, "%02x.kernel", key.bytes[at])


cdef int is_entry(const dirent* entry) noexcept nogil:
    """Temporary files count too. The folder may hold other files, which are not ours to remove."""
    return (strspn(entry.d_name, "0123456789abcdef") == KEY_DIGITS
            and memcmp(&entry.d_name[KEY_DIGITS], b".kernel", 7) == 0)


cdef void remove_oldest_if_full(int folder) noexcept nogil:
    cdef dirent** entries = NULL
    cdef int count = scandirat(folder, ".", &entries, is_entry, NULL)
    cdef int at, oldest = -1
    cdef long used = 0
    cdef struct_stat status
    for at in range(count if count > MAX_ENTRIES else 0):
        if (fstatat(folder, entries[at].d_name, &status, AT_SYMLINK_NOFOLLOW) == 0
                and (oldest < 0 or status.st_mtime < used)):
            oldest, used = at, status.st_mtime
    if oldest >= 0:
        unlinkat(folder, entries[oldest].d_name, 0)
    for at in range(count):
        free(entries[at])
    free(entries)


cdef bint is_intact(const Digest* key, const Bytes* entry) noexcept nogil:
    cdef Digest checksum = key[0]
    cdef size_t length = entry.length - sizeof(checksum)
    return (entry.length > sizeof(checksum) and digest_add(&checksum, entry.data, length) == 0
            and memcmp(&checksum, entry.data + length, sizeof(checksum)) == 0)


cdef bint disk_cache_read(const skiff_settings* settings, const Digest* key,
                          Bytes* binary) noexcept nogil:
    cdef char name[NAME_CAPACITY]
    cdef Bytes entry = Bytes(NULL, 0)
    cdef int folder = open_folder(settings)
    if folder < 0:
        return False
    name_entry(key, name)
    cdef bint found = file_read_whole(folder, name, &entry) == 0 and is_intact(key, &entry)
    if found:
        utimensat(folder, name, NULL, 0)
        binary[0] = Bytes(entry.data, entry.length - sizeof(Digest))
        binary.data[binary.length] = 0
    else:
        free(entry.data)
    close(folder)
    return found


cdef void disk_cache_write(const skiff_settings* settings, const Digest* key,
                           const Bytes* binary) noexcept nogil:
    cdef char name[NAME_CAPACITY]
    cdef char temporary[2 * NAME_CAPACITY]
    cdef Digest checksum = key[0]
    cdef int folder = open_folder(settings)
    if folder < 0:
        return
    cdef char* entry = <char*>malloc(binary.length + sizeof(checksum))
    if entry != NULL and digest_add(&checksum, binary.data, binary.length) == 0:
        memcpy(entry, binary.data, binary.length)
        memcpy(entry + binary.length, &checksum, sizeof(checksum))
        name_entry(key, name)
        snprintf(temporary, sizeof(temporary), "%s.%d", name, gettid())
        if (file_write_whole(folder, temporary, entry, binary.length + sizeof(checksum)) < 0
                or renameat(folder, temporary, folder, name) < 0):
            unlinkat(folder, temporary, 0)
        remove_oldest_if_full(folder)
    free(entry)
    close(folder)
