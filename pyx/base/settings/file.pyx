"""The syntax of the settings file: flat `name = value` lines with # comments."""
from libc.errno cimport EINTR, EINVAL, EMFILE, ENFILE, errno
from libc.stdio cimport FILE, fclose, feof, fopen, snprintf
from libc.stdlib cimport free
from libc.string cimport strchr, strcspn, strerror, strlen, strncmp
from posix.signal cimport sigset_t
from posix.stdio cimport getdelim

from pyx.base.errors cimport fail, fail_system
from pyx.base.text cimport text_trim
from pyx.includes.threads cimport signals_block, signals_restore


cdef void cut_comment(char* text) noexcept nogil:
    # A # inside a word, as in a path, is not a comment.
    cdef char* hash = strchr(text, c'#')
    while hash != NULL and hash != text and hash[-1] != c' ' and hash[-1] != c'\t':
        hash = strchr(hash + 1, c'#')
    if hash != NULL:
        hash[0] = 0


cdef char* bare_value(char* text) noexcept nogil:
    """The value without its quotes and its comment, or NULL if the quotes are wrong."""
    if text[0] != c'"' and text[0] != c"'":
        cut_comment(text)
        return text_trim(text)
    cdef char* closing = strchr(text + 1, text[0])
    if closing == NULL:
        return NULL
    closing[0] = 0
    cdef char* rest = text_trim(closing + 1)
    return text + 1 if rest[0] == 0 or rest[0] == c'#' else NULL


cdef int read_line(char* line, const char* source, SettingVisitor visit,
                   void* context) noexcept nogil:
    if line[0] == 0 or line[0] == c'#':
        return 0
    cdef char* equals = line + strcspn(line, "=#")
    if equals[0] != c'=' or equals == line:
        return fail(EINVAL, "%s: cannot read '%.100s'; write name = value, or # for a comment",
                    source, line)
    equals[0] = 0
    cdef char* name = text_trim(line)
    cdef char* value = bare_value(text_trim(equals + 1))
    if value == NULL:
        return fail(EINVAL, "%s: bad quotes for %.100s; put one pair around the whole value",
                    source, name)
    return visit(context, name, value, source)


cdef int read_lines(char* text, const char* path, SettingVisitor visit,
                    void* context) noexcept nogil:
    cdef char source[4200]
    cdef char* line
    cdef char* end
    cdef int number = 0
    cdef int result = 0
    if strncmp(text, b"\xef\xbb\xbf", 3) == 0:  # a byte-order mark
        text += 3
    while text[0] != 0 and result == 0:
        line = text
        text = end = line + strcspn(line, "\r\n")
        text += 2 if strncmp(text, "\r\n", 2) == 0 else text[0] != 0
        end[0] = 0
        number += 1
        snprintf(source, sizeof(source), "%s:%d", path, number)
        result = read_line(text_trim(line), source, visit, context)
    return result


cdef int unreadable(const char* path, const char* remedy) noexcept nogil:
    if errno == EMFILE or errno == ENFILE:
        return fail_system("cannot read the settings file %s", path)
    return fail(EINVAL, "cannot read the settings file %s: %s; %s", path, strerror(errno), remedy)


cdef int setting_file_read(const char* path, const char* remedy, SettingVisitor visit,
                           void* context) noexcept nogil:
    cdef FILE* file = fopen(path, "re")
    cdef sigset_t previous
    while file == NULL and errno == EINTR:
        file = fopen(path, "re")
    if file == NULL:
        return unreadable(path, remedy)
    cdef char* text = NULL
    cdef size_t capacity = 0
    signals_block(&previous)  # on a pipe, a signal would cut the text short
    cdef ssize_t length = getdelim(&text, &capacity, 0, file)
    signals_restore(&previous)
    try:
        if length < 0:
            return 0 if feof(file) else unreadable(path, remedy)
        if strlen(text) < <size_t>length:
            return fail(EINVAL, "%s holds NUL bytes, as UTF-16 does; save it as UTF-8 text", path)
        return read_lines(text, path, visit, context)
    finally:
        free(text)
        fclose(file)
