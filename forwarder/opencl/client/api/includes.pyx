"""Finds the headers that a source includes, so that they can be sent with it.

Each gets a generated name, and the directives are rewritten to match, so no path need exist at the
daemon. #if is ignored: a header that is not found here is left for the compiler to report.
"""
from libc.stdio cimport FILE, fclose, fopen, fread, snprintf
from libc.string cimport (
    memset, strchr, strcmp, strcpy, strcspn, strlen, strncmp, strrchr, strspn, strstr,
)
from posix.stat cimport S_ISREG, stat, struct_stat

from forwarder.opencl.common.serialize cimport (
    Record, bytes_add, bytes_add_text, bytes_free, bytes_view, info_add, info_add_text, info_find,
    info_next, record_data,
)
from forwarder.opencl.protocol cimport CODE, HEADER_NAME, HEADER_TEXT, OPTIONS
from pyx.includes.linux cimport PATH_MAX, realpath

cdef enum:
    ON_DISK, IN_MEMORY  # a header's record has one of these names, and its number as the index

cdef struct Search:
    Embedded embedded
    Bytes folders, headers  # records that hold paths
    unsigned header_count
    Bytes macros  # the options, the definitions, and the directives that use them
    bint computed  # a directive names its header by a macro
    Bytes* info


cdef const char* skip_word(const char* text, Bytes* plain) noexcept nogil:
    """Adds the option's word to `plain`, without its quotes."""
    cdef char quote = 0
    while text[0] and (quote or not strchr(" \t\r\n", text[0])):
        if text[0] == quote or (not quote and text[0] in b"\"'"):
            quote = 0 if quote else text[0]
        else:
            text += text[0] == c'\\' and text[1] in b" \""
            bytes_add(plain, text, 1)
        text += 1
    return text


cdef void split_options(Search* search, const char* options) noexcept nogil:
    cdef Bytes kept = bytes_view(NULL, 0), word = bytes_view(NULL, 0)
    cdef const char* end
    options += strspn(options, " \t\r\n")
    while options[0]:
        word.length = 0
        if strncmp(options, "-I", 2) == 0:
            end = skip_word(options + 2 + strspn(options + 2, " \t\r\n"), &word)
            info_add(&search.folders, 0, 0, word.data, word.length)
        else:
            end = skip_word(options, &word)
            bytes_add(&kept, " ", kept.length > 0)
            bytes_add(&kept, options, end - options)
        options = end + strspn(end, " \t\r\n")
    info_add(&search.folders, 0, 0, ".", 1)
    info_add(search.info, OPTIONS, 0, kept.data, kept.length)
    bytes_add(&search.macros, kept.data, kept.length)
    search.info.failed |= kept.failed or word.failed
    bytes_free(&kept)
    bytes_free(&word)


cdef int number_for(Search* search, unsigned kind, const char* path) noexcept nogil:
    cdef const Record* header = info_next(&search.headers, NULL)
    while header != NULL and (header.name != kind or strcmp(record_data(header), path) != 0):
        header = info_next(&search.headers, header)
    if header != NULL:
        return header.index
    info_add_text(&search.headers, kind, search.header_count, path)
    search.header_count += 1
    return search.header_count - 1


cdef int find_in(Search* search, const char* folder, const char* name) noexcept nogil:
    cdef char path[PATH_MAX]
    cdef char resolved[PATH_MAX]
    cdef struct_stat status
    if name[0] == c'/':
        folder = ""
    snprintf(path, sizeof(path), "%s/%s", folder, name)
    if stat(path, &status) < 0 or not S_ISREG(status.st_mode) or not realpath(path, resolved):
        return -1
    return number_for(search, ON_DISK, resolved)


cdef int find(Search* search, const char* name, const char* beside) noexcept nogil:
    """The header's number, or -1."""
    cdef const Record* folder = info_next(&search.folders, NULL)
    cdef unsigned at
    for at in range(search.embedded.count):
        if strcmp(search.embedded.names[at], name) == 0:
            return number_for(search, IN_MEMORY, name)
    cdef int number = find_in(search, beside, name) if beside != NULL else -1
    while number < 0 and folder != NULL:
        number = find_in(search, record_data(folder), name)
        folder = info_next(&search.folders, folder)
    return number


cdef const char* directive_in(const char* line, const char* word) noexcept nogil:
    """What follows the word, or NULL."""
    line += strspn(line, " \t")
    if line[0] != c'#':
        return NULL
    line += 1 + strspn(line + 1, " \t")
    if strncmp(line, word, strlen(word)) != 0:
        return NULL
    return line + strlen(word) + strspn(line + strlen(word), " \t")


cdef void rewrite(Search* search, const char* text, const char* folder, Bytes* out) noexcept nogil:
    cdef char name[PATH_MAX]
    cdef const char* start
    cdef size_t length
    cdef int number
    while text[0]:
        start = directive_in(text, "include")
        if start != NULL and start[0] in b"\"<":
            length = strcspn(start + 1, "\">\n")
            snprintf(name, sizeof(name), "%.*s", <int>length, start + 1)
            number = find(search, name, folder if start[0] == c'"' else NULL)
            if number >= 0 and start[length + 1] in b"\">":
                snprintf(name, sizeof(name), "#include \"skiff_header_%d.h\"", number)
                bytes_add_text(out, name)
                text = start + length + 2
        elif start != NULL:
            search.computed = True
        length = strcspn(text, "\n")
        if directive_in(text, "define") != NULL or (start != NULL and start[0] not in b"\"<"):
            bytes_add(&search.macros, text, length)
        length += text[length] != 0
        bytes_add(out, text, length)
        text += length


cdef void read_file(const char* path, Bytes* text) noexcept nogil:
    cdef char chunk[4096]
    cdef FILE* file = fopen(path, "re")
    cdef size_t length = 1
    if file == NULL:
        bytes_add_text(text, "#error this header cannot be read\n")
        return
    while length:
        length = fread(chunk, 1, sizeof(chunk), file)
        bytes_add(text, chunk, length)
    fclose(file)


cdef void add_line_directive(Bytes* out, const char* path) noexcept nogil:
    """Makes the compiler's log show the original file name."""
    bytes_add_text(out, "#line 1 \"")
    while path[0]:
        bytes_add(out, "\\", path[0] in b"\"\\\n")
        bytes_add(out, <const char*>"n" if path[0] == c'\n' else path, 1)
        path += 1
    bytes_add_text(out, "\"\n")


cdef void add_header(Search* search, const char* name, const Bytes* text) noexcept nogil:
    info_add_text(search.info, HEADER_NAME, 0, name)
    info_add(search.info, HEADER_TEXT, 0, text.data, text.length)
    search.info.failed |= text.failed


cdef void pack_header(Search* search, unsigned number) noexcept nogil:
    cdef const Record* file = info_find(&search.headers, ON_DISK, number)
    cdef const Record* header = file or info_find(&search.headers, IN_MEMORY, number)
    cdef Bytes text = bytes_view(NULL, 0), out = bytes_view(NULL, 0)
    cdef char path[PATH_MAX]
    cdef unsigned at
    if header == NULL:
        return
    strcpy(path, record_data(header))
    add_line_directive(&out, path)
    if file != NULL:
        read_file(path, &text)
        strrchr(path, c'/')[0] = 0
    for at in range(0 if file != NULL else search.embedded.count):
        if text.data == NULL and strcmp(search.embedded.names[at], path) == 0:
            bytes_add_text(&text, search.embedded.programs[at].code.data)
    if bytes_add(&text, "", 1):
        rewrite(search, text.data + (3 if strncmp(text.data, "\xef\xbb\xbf", 3) == 0 else 0),
                &path[0] if file != NULL else NULL, &out)
    out.failed |= text.failed
    snprintf(path, sizeof(path), "skiff_header_%u.h", number)
    add_header(search, path, &out)
    bytes_free(&text)
    bytes_free(&out)


cdef void pack_computed(Search* search) noexcept nogil:
    """For `#include MACRO`. Any word of a macro may name a header, so each match gets a stub."""
    cdef const char* separators = " \t\r\"'<>=(),\\#"
    cdef char name[PATH_MAX]
    cdef char line[64]
    cdef Bytes text
    cdef int number
    cdef const char* word = search.macros.data if bytes_add(&search.macros, "", 1) else <char*>""
    while word[0]:
        snprintf(name, sizeof(name), "%.*s", <int>strcspn(word, separators), word)
        word += strcspn(word, separators)
        word += strspn(word, separators)
        number = -1 if name[0] == c'/' or strstr(name, "../") else find(search, name, NULL)
        if number >= 0:
            text = bytes_view(line, snprintf(line, sizeof(line), "#include <skiff_header_%d.h>\n",
                                             number))
            add_header(search, name, &text)
    search.macros.length = 0


cdef void pack_source(const char* source, const char* options, Embedded embedded,
                      Bytes* info) noexcept nogil:
    cdef Bytes out = bytes_view(NULL, 0)
    cdef Search search
    cdef unsigned packed = 0
    memset(&search, 0, sizeof(search))
    search.embedded, search.info = embedded, info
    split_options(&search, options)
    rewrite(&search, source, NULL, &out)
    info_add(info, CODE, 0, out.data, out.length)
    while packed < search.header_count or (search.computed and search.macros.length):
        if packed < search.header_count:
            pack_header(&search, packed)
            packed += 1
        else:
            pack_computed(&search)
    info.failed |= (out.failed or search.folders.failed or search.headers.failed
                    or search.macros.failed)
    bytes_free(&out)
    bytes_free(&search.folders)
    bytes_free(&search.headers)
    bytes_free(&search.macros)
