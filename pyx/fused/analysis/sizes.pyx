"""Finds the size of what a kernel's pointer points at, without a compiler."""
from libc.stdlib cimport strtoull
from libc.string cimport strstr

from pyx.fused.compile.lexer cimport Token, token_among, token_is_name, token_next
from pyx.fused.compile.macros cimport is_among, partner_of, step_over, token_at, tokens_equal
from pyx.fused.compile.parameters cimport MAX_WORDS, type_of
from pyx.fused.ops.builtin cimport type_size

cdef enum:
    MAX_LOOKUPS = 200
    MAX_SIZE = 1 << 30

cdef struct Shape:
    uint64_t size  # 0 if it is unknown
    uint64_t alignment

cdef struct Search:
    const Source* source
    int lookups


cdef inline uint64_t rounded_up(uint64_t size, uint64_t alignment) noexcept nogil:
    return (size + alignment - 1) // alignment * alignment


cdef Shape shape_of_members(Search* search, int brace, bint is_union) noexcept nogil:
    """Each member must be a name, or an array whose lengths are plain numbers."""
    cdef const Source* source = search.source
    cdef Shape whole = Shape(0, 1)
    cdef Shape member = Shape(0, 1)
    cdef int name, start = brace + 1
    cdef uint64_t size
    while start < partner_of(source, brace):
        name = start
        while name < partner_of(source, brace) and not is_among(source, name + 1, ", ; ["):
            name = step_over(source, name) - is_among(source, name, "{")
        if not is_among(source, start - 1, ",") or name > start:
            member = shape_of_tokens(search, start, name)
        size, start = member.size, name + 1
        while is_among(source, start, "[") and is_among(source, start + 2, "]"):
            size = min(size * min(strtoull(token_at(source, start + 1).start, NULL, 0),
                                  <uint64_t>MAX_SIZE), <uint64_t>MAX_SIZE)
            start += 3
        if size == 0 or not is_among(source, start, ", ;"):
            return Shape(0, 1)
        if strstr(source.texts[0], "pack") == NULL:
            whole.alignment = max(whole.alignment, member.alignment)
            whole.size = whole.size if is_union else rounded_up(whole.size, member.alignment)
        whole.size = max(whole.size, size) if is_union else whole.size + size
        start += 1
    whole.size = min(rounded_up(whole.size, whole.alignment), <uint64_t>MAX_SIZE)
    return whole


cdef Shape look_up(Search* search, Token name, bint is_tag) noexcept nogil:
    cdef const Source* source = search.source
    cdef int at = 0, definition = -1
    search.lookups += 1
    while at < source.body and search.lookups < MAX_LOOKUPS and not source.uncertain:
        if is_among(source, at, "typedef ;"):
            definition = at + 1 if is_among(source, at, "typedef") else -1
        elif not tokens_equal(token_at(source, at), name):
            pass
        elif is_tag and is_among(source, at + 1, "{"):
            return shape_of_members(search, at + 1, is_among(source, at - 1, "union"))
        elif not is_tag and definition >= 0 and is_among(source, at + 1, ";"):
            return shape_of_tokens(search, definition, at)
        at = step_over(source, at)
    return Shape(0, 1)


cdef Shape shape_of_words(Search* search, const Token* words, int count) noexcept nogil:
    cdef uint64_t size = type_size(type_of(words, count)) if count > 0 else 0
    if size > 0:
        return Shape(size, size)
    if count == 1 and token_among(words[0], "bool _Bool"):
        return Shape(1, 1)
    if count == 1 or (count == 2 and token_among(words[0], "struct union")):
        return look_up(search, words[count - 1], count == 2)
    return Shape(0, 1)


cdef Shape shape_of_tokens(Search* search, int start, int end) noexcept nogil:
    cdef const Source* source = search.source
    cdef Token words[MAX_WORDS]
    cdef int at, count = 0
    for at in range(start, end):
        if is_among(source, at, "{") and count > 0 and partner_of(source, at) == end - 1:
            search.lookups += 1
            if search.lookups < MAX_LOOKUPS and token_among(words[0], "struct union"):
                return shape_of_members(search, at, token_among(words[0], "union"))
        if count == MAX_WORDS or not token_is_name(token_at(source, at)):
            return Shape(0, 1)
        if not is_among(source, at, "const volatile GLOBAL"):
            words[count] = token_at(source, at)
            count += 1
    return shape_of_words(search, words, count)


cdef uint64_t size_of_type(const Source* source, int start, int end) noexcept nogil:
    cdef Search search = Search(source, 0)
    return shape_of_tokens(&search, start, end).size


cdef uint64_t size_of_spelling(const Source* source, const char* spelling) noexcept nogil:
    cdef Search search = Search(source, 0)
    cdef Token words[MAX_WORDS]
    cdef int count
    for count in range(MAX_WORDS):
        words[count] = token_next(&spelling)
        if words[count].length == 0:
            return shape_of_words(&search, words, count).size
    return 0
