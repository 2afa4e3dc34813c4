# As much of C's lexical grammar as Skiff needs to read a kernel.

# A word, a literal, or one other character. At the text's end it is empty.
cdef struct Token:
    const char* start
    int length

# Passes over white space and comments, and moves `text` past the token.
cdef extern Token token_next(const char** text) noexcept nogil
cdef extern bint token_is_name(Token token) noexcept nogil
# Whether it is one of `words`, which have a space between them.
cdef extern bint token_among(Token token, const char* words) noexcept nogil
cdef extern bint text_has_token(const char* text, const char* word) noexcept nogil
cdef extern bint text_is_name(const char* text) noexcept nogil

# A copy, from malloc, in which lines are joined at a backslash and each ends with "\n". NULL if
# there is no memory. Compilers differ on trigraphs: OpenCL's replace them, and the host's does not.
cdef extern char* text_join_lines(const char* text, bint trigraphs) noexcept nogil
# As token_next, for such a copy, but an operator is one token. A digraph gives what it stands for.
cdef extern Token token_next_whole(const char** text) noexcept nogil
