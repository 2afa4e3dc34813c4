"""Splits C source into tokens."""
from libc.stdlib cimport malloc
from libc.string cimport memcmp, strchr, strcspn, strlen, strspn, strstr


cdef inline bint is_word_character(char character) noexcept nogil:
    return (c'a' <= character <= c'z' or c'A' <= character <= c'Z' or c'0' <= character <= c'9'
            or character == c'_')


cdef const char* after_space(const char* at) noexcept nogil:
    cdef const char* end
    while True:
        if at[0] in b" \t\r\n\f\v" or (at[0] == c'\\' and at[1] in b"\r\n"):
            at += 1
        elif at[0] == c'/' and at[1] == c'/':
            at += strcspn(at, "\n")
        elif at[0] == c'/' and at[1] == c'*':
            end = strstr(at + 2, "*/")
            at = end + 2 if end != NULL else at + strlen(at)
        else:
            return at


cdef Token token_next(const char** text) noexcept nogil:
    cdef const char* start = after_space(text[0])
    cdef const char* at = start + (start[0] != 0)
    if is_word_character(start[0]):
        while is_word_character(at[0]):
            at += 1
    elif start[0] in b"\"'":
        while at[0] != start[0] and at[0] != 0 and at[0] != c'\n':
            at += 2 if at[0] == c'\\' and at[1] != 0 else 1
        at += at[0] == start[0]
    else:
        while start[0] & 0x80 and at[0] & 0xc0 == 0x80:  # the rest of a character
            at += 1
    text[0] = at
    return Token(start, at - start)


cdef bint token_is_name(Token token) noexcept nogil:
    return is_word_character(token.start[0]) and not c'0' <= token.start[0] <= c'9'


cdef bint token_among(Token token, const char* words) noexcept nogil:
    cdef int length
    while words[0] != 0:
        length = strcspn(words, " ")
        if length == token.length and memcmp(words, token.start, length) == 0:
            return True
        words += length + (words[length] != 0)
    return False


cdef bint text_has_token(const char* text, const char* word) noexcept nogil:
    cdef Token token = token_next(&text)
    while token.length > 0 and not token_among(token, word):
        token = token_next(&text)
    return token.length > 0


cdef bint text_is_name(const char* text) noexcept nogil:
    cdef const char* rest = text
    cdef Token token = token_next(&rest)
    return token.start == text and rest[0] == 0 and token_is_name(token)


cdef char character_next(const char** text, bint trigraphs) noexcept nogil:
    cdef const char* thirds = "=/'()!<>-"
    cdef const char* meanings = "#\\^[]|{}~"
    cdef const char* at = text[0]
    if trigraphs and at[0] == c'?' and at[1] == c'?' and at[2] and strchr(thirds, at[2]) != NULL:
        text[0] += 3
        return meanings[strchr(thirds, at[2]) - thirds]
    text[0] += 1 + (at[0] == c'\r' and at[1] == c'\n')
    return c'\n' if at[0] == c'\r' else at[0]


cdef char* text_join_lines(const char* text, bint trigraphs) noexcept nogil:
    cdef char* joined = <char*>malloc(strlen(text) + 1)
    cdef char* end = joined
    cdef const char* after
    if joined == NULL:
        return NULL
    while text[0] != 0:
        end[0] = character_next(&text, trigraphs)
        after = text + strspn(text, " \t\f\v") if end[0] == c'\\' else NULL
        if after != NULL and character_next(&after, False) == c'\n':
            text = after
        else:
            end += 1
    end[0] = 0
    return joined


cdef Token token_next_whole(const char** text) noexcept nogil:
    cdef const char* digraphs = "<:[:>]<%{%>}%:#"
    cdef Token token = token_next(text)
    cdef int at
    if token.length != 1 or token.start[1] not in b"#%&+-.:<=>|":
        return token
    for at in range(0, 15, 3):
        if memcmp(token.start, digraphs + at, 2) == 0:
            text[0] += 1
            return Token(digraphs + at + 2, 1)
    if token.start[2] != 0 and token_among(Token(token.start, 3), "<<= >>= ..."):
        token.length = 3
    elif token_among(Token(token.start, 2),
                     "-> ++ -- << >> <= >= == != && || += -= *= /= %= &= |= ^= ##"):
        token.length = 2
    text[0] = token.start + token.length
    return token
