"""Expands a portable kernel's own macros, so that none hides an index from Skiff."""
from libc.errno cimport EINVAL
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memmove, strstr

from pyx.base.errors cimport fail, fail_memory
from pyx.fused.compile.lexer cimport text_join_lines, token_is_name, token_next_whole

cdef enum:
    MAX_MACRO_DEPTH = 200
    MAX_EXPANDED = 1 << 23  # tokens that macros add, on all levels together

cdef struct Slice:
    const Word* at
    int count

cdef struct Macro:
    Macro* next
    Token name
    bint takes_arguments
    bint active
    Slice parameters  # with their commas
    Slice replacement

cdef struct Expansion:
    Source* source
    Macro* macros
    int open_conditions
    int depth
    int64_t budget


cdef int append(Words* words, Token token, bint starts_line) noexcept nogil:
    cdef Word* larger
    if words.count == words.capacity:
        larger = <Word*>realloc(words.at, (2 * <size_t>words.capacity + 64) * sizeof(Word))
        if larger == NULL:
            return fail_memory()
        words.at, words.capacity = larger, 2 * words.capacity + 64
    cdef Word* word = &words.at[words.count]
    word.token, word.to_partner, word.starts_line, word.indexed = token, 0, starts_line, 0
    word.to_value, word.type = 0, 0
    words.count += 1
    return 0


cdef bint is_line_end(const char* at) noexcept nogil:
    """Whether only spaces and comments are left of the line."""
    while at != NULL and (at[0] in b" \t\f\v" or (at[0] == c'/' and at[1] == c'*')):
        if at[0] == c'/':
            at = strstr(at + 2, "*/")
            at = at + 2 if at != NULL else NULL
        else:
            at += 1
    return at == NULL or at[0] == c'\n' or (at[0] == c'/' and at[1] == c'/')


cdef int split(const char* text, Words* words) noexcept nogil:
    cdef Token token = token_next_whole(&text)
    cdef bint starts_line = True
    cdef int result = 0
    while token.length > 0 and result == 0:
        result = append(words, token, starts_line)
        starts_line = is_line_end(text)
        token = token_next_whole(&text)
    return result


cdef inline bint has(Slice words, int at, const char* choices) noexcept nogil:
    return at < words.count and token_among(words.at[at].token, choices)


cdef int find_outside_brackets(Slice words, int at, const char* choices) noexcept nogil:
    cdef int depth = 0
    while at < words.count and (depth > 0 or not has(words, at, choices)):
        depth += <int>has(words, at, "(") - <int>has(words, at, ")")
        at += 1
    return at


cdef bint find_argument(const Macro* macro, Token name, Slice arguments,
                        Slice* found) noexcept nogil:
    cdef int at, start = 0
    cdef bint is_rest
    for at in range(macro.parameters.count):
        is_rest = has(macro.parameters, at, "...") or has(macro.parameters, at + 1, "...")
        if has(macro.parameters, at, ","):
            start = min(find_outside_brackets(arguments, start, ",") + 1, arguments.count)
        elif tokens_equal(macro.parameters.at[at].token, name) or (
                is_rest and token_among(name, "__VA_ARGS__")):
            found.at = arguments.at + start
            found.count = (arguments.count if is_rest
                           else find_outside_brackets(arguments, start, ",")) - start
            return True
    return False


cdef int replace(Expansion* expansion, Macro* macro, Slice arguments, Words* out) noexcept nogil:
    cdef Words replaced = Words(NULL, 0, 0)
    cdef Slice argument
    cdef Token token
    cdef int at, result = 0
    for at in range(macro.replacement.count):
        token = macro.replacement.at[at].token
        expansion.source.uncertain |= token_among(token, "# ##")
        if find_argument(macro, token, arguments, &argument):
            result = result or expand(expansion, argument, &replaced)
        else:
            result = result or append(&replaced, token, False)
    macro.active = True
    result = result or expand(expansion, Slice(replaced.at, replaced.count), out)
    macro.active = False
    free(replaced.at)
    return result


cdef int expand_word(Expansion* expansion, Slice words, int at, Words* out) noexcept nogil:
    """Returns the next token's index. If #if defines a macro in several ways, all are expanded."""
    cdef Token token = words.at[at].token
    cdef Macro* macro = expansion.macros if token_is_name(token) else NULL
    cdef int close, result = 0, after = 0
    if token_among(token, "_Pragma") and has(words, at + 3, ")"):
        return at + 4
    while macro != NULL and result == 0:
        if macro.active or not tokens_equal(macro.name, token):
            pass
        elif not macro.takes_arguments:
            result, after = replace(expansion, macro, Slice(NULL, 0), out), max(after, at + 1)
        elif has(words, at + 1, "("):
            close = find_outside_brackets(words, at + 2, ")")
            result = replace(expansion, macro, Slice(words.at + at + 2, close - at - 2), out)
            after = close + 1
            expansion.source.uncertain |= close == words.count
        else:
            expansion.source.uncertain |= at + 1 == words.count  # its arguments may yet follow
        macro = macro.next
    return result or after or append(out, token, False) or at + 1


cdef int expand(Expansion* expansion, Slice words, Words* out) noexcept nogil:
    cdef int at = 0
    expansion.budget -= words.count + 1 if expansion.depth > 0 else 0
    if expansion.depth == MAX_MACRO_DEPTH or expansion.budget < 0:
        return fail(EINVAL, "the kernel's macros expand too far; use functions or loops")
    expansion.depth += 1
    while 0 <= at < words.count:
        at = expand_word(expansion, words, at, out)
    expansion.depth -= 1
    return min(at, 0)


cdef void undefine(Expansion* expansion, Token name) noexcept nogil:
    cdef Macro** link = &expansion.macros
    cdef Macro* macro
    while link[0] != NULL:
        macro = link[0]
        if tokens_equal(macro.name, name):
            link[0] = macro.next
            free(macro)
        else:
            link = &macro.next


cdef int define(Expansion* expansion, Slice line) noexcept nogil:
    cdef Macro* macro = <Macro*>calloc(1, sizeof(Macro))
    cdef int start = 3
    if macro == NULL:
        return fail_memory()
    macro.name = line.at[2].token
    macro.takes_arguments = has(line, 3, "(") and macro.name.start[macro.name.length] == c'('
    if macro.takes_arguments:
        start = find_outside_brackets(line, 4, ")")
        macro.parameters = Slice(line.at + 4, start - 4)
        start = min(start + 1, line.count)
    macro.replacement = Slice(line.at + start, line.count - start)
    macro.next, expansion.macros = expansion.macros, macro
    return 0


cdef int apply_directive(Expansion* expansion, Slice line) noexcept nogil:
    if has(line, 1, "if ifdef ifndef"):
        expansion.open_conditions += 1
        expansion.source.uncertain = True
    elif has(line, 1, "endif"):
        expansion.open_conditions -= 1
    elif has(line, 1, "define undef") and line.count > 2:
        if expansion.open_conditions == 0:
            undefine(expansion, line.at[2].token)
        return define(expansion, line) if has(line, 1, "define") else 0
    return 0


cdef inline bint starts_directive(Slice words, int at) noexcept nogil:
    return words.at[at].starts_line and has(words, at, "#")


cdef int preprocess(Expansion* expansion, Slice words) noexcept nogil:
    cdef int end, at = 0, result = 0
    while at < words.count and result == 0:
        end = at + 1
        if starts_directive(words, at):
            while end < words.count and not words.at[end].starts_line:
                end += 1
            result = apply_directive(expansion, Slice(words.at + at, end - at))
        else:
            while end < words.count and not starts_directive(words, end):
                end += 1
            result = expand(expansion, Slice(words.at + at, end - at), &expansion.source.words)
        at = end
    return result


cdef void match_brackets(Source* source, int start, int end) noexcept nogil:
    """While a bracket is open, its `to_partner` is the place of the open one before it."""
    cdef Word* words = source.words.at
    cdef int at, outer, opened = -1
    for at in range(start, end):
        if is_among(source, at, "( [ {"):
            words[at].to_partner, opened = opened, at
        elif is_among(source, at, ") ] }") and opened < 0:
            source.uncertain = True
        elif is_among(source, at, ") ] }"):
            outer = words[opened].to_partner
            words[opened].to_partner, words[at].to_partner = at - opened, opened - at
            opened = outer
    while opened >= 0:
        source.uncertain, outer = True, words[opened].to_partner
        words[opened].to_partner, opened = 0, outer


cdef int read_part(Expansion* expansion, int part, const char* text, Words* raw) noexcept nogil:
    cdef Source* source = expansion.source
    source.texts[part] = text_join_lines(text, True)
    if source.texts[part] == NULL:
        return fail_memory()
    return split(source.texts[part], raw) or preprocess(expansion, Slice(raw.at, raw.count))


cdef int source_read(Source* source, const char* preamble, const char* body) noexcept nogil:
    cdef Expansion expansion = Expansion(source, NULL, 0, 0, MAX_EXPANDED)
    cdef Words raw_preamble = Words(NULL, 0, 0)
    cdef Words raw_body = Words(NULL, 0, 0)
    cdef int result = read_part(&expansion, 0, preamble, &raw_preamble)
    source.body = source.words.count
    result = (result or append(&source.words, Token("{", 1), False)
              or read_part(&expansion, 1, body, &raw_body)
              or append(&source.words, Token("}", 1), False))
    if result == 0:
        match_brackets(source, 0, source.body)
        match_brackets(source, source.body, source.words.count)
        source.uncertain |= partner_of(source, source.body) != source.words.count - 1
    while expansion.macros != NULL:
        undefine(&expansion, expansion.macros.name)
    free(raw_preamble.at)
    free(raw_body.at)
    return result


cdef int find_function(const Source* source, Token name, int at) noexcept nogil:
    while at < source.body and not (
            tokens_equal(token_at(source, at), name) and is_among(source, at + 1, "(")
            and is_among(source, step_over(source, at + 1), "{")):
        at = step_over(source, at)
    return min(at, source.body)


cdef void source_drop_preamble(Source* source) noexcept nogil:
    cdef Words* words = &source.words
    words.count -= source.body
    memmove(words.at, words.at + source.body, words.count * sizeof(Word))
    source.body = 0
    cdef Word* smaller = <Word*>realloc(words.at, words.count * sizeof(Word))
    if smaller != NULL:
        words.at, words.capacity = smaller, words.count


cdef void source_free(Source* source) noexcept nogil:
    free(source.words.at)
    free(source.texts[0])
    free(source.texts[1])
