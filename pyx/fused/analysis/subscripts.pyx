"""Finds which of a portable kernel's pointers it uses at element i, and which elsewhere too."""
from libc.errno cimport EINVAL
from libc.stdint cimport uint64_t
from libc.string cimport strlen

from pyx.base.errors cimport fail
from pyx.fused.analysis.sizes cimport size_of_spelling, size_of_type
from pyx.fused.analysis.variables cimport (
    end_of_value, find_name, groups, integer_type, is_operand, may_change, takes_address,
)
from pyx.fused.compile.lexer cimport Token, token_among, token_is_name
from pyx.fused.compile.macros cimport (
    Source, find_function, is_among, partner_of, step_over, token_at, tokens_equal,
)
from pyx.fused.kernels.kernel cimport Parameter
from pyx.fused.ops.builtin cimport type_size
from pyx.includes.api cimport SKIFF_POINTER

cdef enum:
    MAX_ALIASES = 1000
    MAX_INDEXES = 8

cdef enum Meaning:
    SOMETHING_ELSE
    ELEMENT  # element i
    POINTER  # to element i

# An expression, from its first token to its last.
cdef struct Use:
    int first
    int last
    Meaning meaning

# The state of following one pointer parameter through the source.
cdef struct Tracker:
    Source* source
    uint64_t size  # of an element
    int aliases
    unsigned number
    bint marks_uses  # in the source's words
    bint uses_others  # it may use elements other than i

# The body, or a helper in one call of it.
cdef struct Function:
    int start
    int end
    int index_count
    Token indexes[MAX_INDEXES]  # its parameters that are i throughout


cdef void ungroup(const Source* source, Use* use) noexcept nogil:
    """Extends the use over the brackets around it, but not those of a call."""
    while groups(source, use.first - 1, use.last + 1):
        use.first -= 1
        use.last += 1


cdef bint is_index(const Source* source, const Function* function, int first,
                   int last) noexcept nogil:
    """Whether it is i, also in brackets, after a cast, or as a variable that never changes."""
    cdef int at
    while first < last or (first == last and source.words.at[first].to_value != 0):
        if first == last:
            at = first + source.words.at[first].to_value
            if type_size(source.words.at[at].type) < 4:
                return False
            first, last = at + 1, end_of_value(source, at) - 1
        elif not is_among(source, first, "("):
            return False
        elif partner_of(source, first) == last:
            first, last = first + 1, last - 1
        elif type_size(integer_type(source, first + 1, partner_of(source, first))) >= 4:
            first = step_over(source, first)
        else:
            return False
    for at in range(function.index_count if first == last else 0):
        if tokens_equal(token_at(source, first), function.indexes[at]):
            return True
    return False


cdef inline bint stands_alone(const Source* source, int first, int last) noexcept nogil:
    return is_among(source, first - 1, "( , =") and is_among(source, last + 1, ") , ;")


cdef Use use_of_pointer(const Source* source, const Function* function, int at) noexcept nogil:
    """Classifies a use of a pointer to element 0."""
    cdef Use use = Use(at, at, SOMETHING_ELSE)
    ungroup(source, &use)
    cdef int close = partner_of(source, use.last + 1)
    if is_among(source, use.last + 1, "[") and is_index(source, function, use.last + 2, close - 1):
        return Use(use.first, close, ELEMENT)
    cdef int before = min(partner_of(source, use.first - 2), use.first - 2)
    cdef int after = end_of_value(source, use.last + 1) - 1
    if (is_among(source, use.last + 1, "+") and is_index(source, function, use.last + 2, after)
            and stands_alone(source, use.first, after)):
        return Use(use.first, after, POINTER)
    if (is_among(source, use.first - 1, "+") and is_index(source, function, before, use.first - 2)
            and stands_alone(source, before, use.last)):
        return Use(before, use.last, POINTER)
    return use


cdef bint is_harmless_cast(const Tracker* tracker, int close) noexcept nogil:
    """Whether it is to a pointer whose element is no larger."""
    return (is_among(tracker.source, close, ")") and is_among(tracker.source, close - 1, "*")
            and 0 < size_of_type(tracker.source, partner_of(tracker.source, close) + 1, close - 1)
            <= tracker.size)


cdef bint is_zero_subscript(const Source* source, int bracket) noexcept nogil:
    cdef int at = bracket + 1
    while is_among(source, at, "("):
        at += 1
    return (is_among(source, bracket, "[") and is_among(source, at, "0")
            and partner_of(source, bracket) - at == at - bracket)


cdef Use widen(const Tracker* tracker, Use use) noexcept nogil:
    """Extends the use over each operator that leads from element i to its address, or back."""
    cdef const Source* source = tracker.source
    while True:
        ungroup(source, &use)
        if use.meaning == ELEMENT and takes_address(source, use.first - 1):
            use = Use(use.first - 1, use.last, POINTER)
        elif use.meaning != POINTER:
            return use
        elif is_zero_subscript(source, use.last + 1):
            use = Use(use.first, partner_of(source, use.last + 1), ELEMENT)
        elif is_among(source, use.last + 1, "[ ++ --"):
            return Use(use.first, use.last, SOMETHING_ELSE)
        elif is_among(source, use.first - 1, "*"):
            use = Use(use.first - 1, use.last, ELEMENT)
        elif is_harmless_cast(tracker, use.first - 1):
            use.first = partner_of(source, use.first - 1)
        else:
            return use


cdef bint alias_only_uses_i(Tracker* tracker, Token name, int start, int end) noexcept nogil:
    """only_uses_i, for each use of a variable that points at element i."""
    cdef int at = find_name(tracker.source, name, start, end)
    tracker.aliases += 1
    while at < end:
        if tracker.aliases > MAX_ALIASES or not only_uses_i(tracker, Use(at, at, POINTER), end):
            return False
        at = find_name(tracker.source, name, at + 1, end)
    return True


cdef int find_item(const Source* source, int bracket, int place) noexcept nogil:
    """Where the parameter or argument with that number starts; else at the closing bracket."""
    cdef int at = bracket + 1
    while place > 0 and at < partner_of(source, bracket):
        place -= is_among(source, at, ",")
        at = step_over(source, at)
    return at


cdef Token parameter_name(const Source* source, int bracket, int place) noexcept nogil:
    cdef Token name = Token("", 0)
    cdef int at = find_item(source, bracket, place)
    cdef int end = end_of_value(source, at)
    while at < end:
        if token_is_name(token_at(source, at)):
            name = token_at(source, at)
        at = step_over(source, at)
    return name


cdef int find_call(const Source* source, int argument, int* place) noexcept nogil:
    """Returns the opening bracket of the argument's call. `place` gets the argument's number."""
    cdef int at = argument - 1
    place[0] = 0
    while at > 0 and not is_among(source, at, "( [ {"):
        place[0] += is_among(source, at, ",")
        at = min(partner_of(source, at), at) - 1
    return at


cdef bint argument_only_uses_i(Tracker* tracker, int argument) noexcept nogil:
    """only_uses_i, for a pointer to element i that is passed to a function of the preamble."""
    cdef const Source* source = tracker.source
    cdef int brace, place = 0
    cdef int call = find_call(source, argument, &place)
    cdef int at = find_function(source, token_at(source, call - 1), 0)
    cdef bint is_sure = is_among(source, call, "(") and at < source.body
    while is_sure and at < source.body:  # #if may give it several definitions
        brace = step_over(source, at + 1)
        is_sure = alias_only_uses_i(tracker, parameter_name(source, at + 1, place), brace,
                                    partner_of(source, brace))
        at = find_function(source, token_at(source, at), brace)
    return is_sure


cdef bint starts_alias(const Source* source, Use use) noexcept nogil:
    """Whether it is the value in the declaration of a pointer."""
    cdef int star = use.first - 3 - is_among(source, use.first - 3, "const restrict")
    return (is_among(source, use.first - 1, "=") and is_among(source, use.last + 1, ", ;")
            and is_among(source, star, "*") and is_operand(source, star - 1))


cdef bint only_uses_i(Tracker* tracker, Use use, int end) noexcept nogil:
    """Whether it is sure to reach no element but i. Its function ends at `end`."""
    cdef const Source* source = tracker.source
    use = widen(tracker, use)
    if use.meaning == ELEMENT or (is_among(source, use.first - 1, ")")
                                  and is_among(source, use.first - 2, "void")
                                  and is_among(source, use.last + 1, "; ,")):
        return True
    if use.meaning != POINTER or not stands_alone(source, use.first, use.last):
        return False
    if not is_among(source, use.first - 1, "="):
        return argument_only_uses_i(tracker, use.first)
    return (starts_alias(source, use)
            and alias_only_uses_i(tracker, token_at(source, use.first - 2), use.last + 1, end))


cdef Function enter_helper(const Source* source, const Function* caller, int call,
                           int bracket) noexcept nogil:
    """The helper whose parameters are in `bracket`, with the arguments that are in `call`."""
    cdef Function helper
    cdef int name, place = 0, argument = call + 1, parameter = bracket + 1
    helper.start, helper.index_count = step_over(source, bracket), 0
    helper.end = partner_of(source, helper.start)
    while parameter < partner_of(source, bracket) and helper.index_count < MAX_INDEXES:
        name = end_of_value(source, parameter) - 1
        if (type_size(integer_type(source, parameter, name)) >= 4
                and is_index(source, caller, argument, end_of_value(source, argument) - 1)
                and not may_change(source, token_at(source, name), helper.start, helper.end, True)):
            helper.indexes[helper.index_count] = token_at(source, name)
            helper.index_count += 1
        place += 1
        parameter, argument = name + 2, find_item(source, call, place)
    return helper


cdef bint follow_copy(Tracker* tracker, const Function* function, Token name,
                      int start) noexcept nogil:
    """A copy of the parameter may have another type, or be moved."""
    tracker.aliases += 1
    if (tracker.size == 0 or tracker.aliases > MAX_ALIASES
            or may_change(tracker.source, name, start, function.end, False)):
        tracker.uses_others = True
        return False
    return follow(tracker, function, name, start)


cdef bint follow_argument(Tracker* tracker, const Function* caller, int argument) noexcept nogil:
    cdef const Source* source = tracker.source
    cdef int place = 0
    cdef int call = find_call(source, argument, &place)
    cdef int at = find_function(source, token_at(source, call - 1), 0)
    cdef bint is_indexed = False
    cdef Function helper
    if not is_among(source, call, "(") or at == source.body:
        tracker.uses_others = True
        return False
    while at < source.body:  # #if may give it several definitions
        helper = enter_helper(source, caller, call, at + 1)
        is_indexed |= follow_copy(tracker, &helper, parameter_name(source, at + 1, place),
                                  helper.start)
        at = find_function(source, token_at(source, at), helper.start)
    return is_indexed


cdef bint follow(Tracker* tracker, const Function* function, Token name, int start) noexcept nogil:
    """Follows a pointer to element 0, and returns whether element i is used. A helper's conditions
    are not analysed, so a use that comes after one of them does not count."""
    cdef Source* source = tracker.source
    cdef int at = find_name(source, name, start, function.end)
    cdef int condition = function.start if function.start < source.body else function.end
    cdef bint is_used, is_indexed = False
    cdef Use use
    while condition < function.end and not is_among(source, condition,
                                                    "if for while switch goto ? && ||"):
        condition += 1
    while at < function.end:
        use = use_of_pointer(source, function, at)
        if use.meaning == SOMETHING_ELSE and starts_alias(source, use):
            is_used = False
            is_indexed |= follow_copy(tracker, function, token_at(source, use.first - 2),
                                      use.last + 1)
        elif (use.meaning == SOMETHING_ELSE and stands_alone(source, use.first, use.last)
              and not is_among(source, use.first - 1, "=")):
            is_used = follow_argument(tracker, function, use.first)
        else:
            is_used = use.meaning != SOMETHING_ELSE
            tracker.uses_others = tracker.uses_others or not only_uses_i(tracker, use, function.end)
        if is_used and at < condition:
            is_indexed = True
            if tracker.marks_uses:
                source.words.at[at].indexed = tracker.number + 1
        at = find_name(source, name, at + 1, function.end)
    return is_indexed


cdef void analyze_pointer(Kernel* kernel, unsigned number, Token name) noexcept nogil:
    cdef Parameter* parameter = &kernel.parameters[number]
    cdef Source* source = &kernel.source
    cdef Function body
    body.start, body.end = source.body, source.words.count
    body.indexes[0], body.index_count = Token("i", 1), 1
    parameter.size = parameter.size or size_of_spelling(source, parameter.spelling)
    cdef Tracker tracker = Tracker(source, parameter.size, 0, number, True, False)
    parameter.is_indexed = follow(&tracker, &body, name, body.start)
    parameter.uses_others = tracker.uses_others
    if kernel.uses_position and not may_change(source, position_token(), body.start, body.end,
                                               True):
        body.indexes[0], tracker.aliases, tracker.marks_uses = position_token(), 0, False
        parameter.is_at_position = follow(&tracker, &body, name, body.start)


cdef inline Token position_token() noexcept nogil:
    return Token("position", 8)


cdef bint preamble_declares(const Source* source, Token name) noexcept nogil:
    cdef int at = 0
    while at < source.body and not tokens_equal(token_at(source, at), name):
        at = (at + 1 if is_among(source, at - 1, "enum") or is_among(source, at - 2, "enum")
              else step_over(source, at))
    return at < source.body


cdef bint uses_position(const Kernel* kernel) noexcept nogil:
    """A kernel may give the name to something of its own."""
    cdef const Source* source = &kernel.source
    cdef int end = source.words.count
    cdef unsigned number
    for number in range(kernel.parameter_count):
        if token_among(position_token(), kernel.parameters[number].name):
            return False
    return (find_name(source, position_token(), source.body, end) < end
            and not preamble_declares(source, position_token()))


cdef int subscripts_find(Kernel* kernel) noexcept nogil:
    cdef Parameter* parameter
    cdef const Source* source = &kernel.source
    cdef unsigned number
    cdef Token name
    if may_change(source, Token("i", 1), source.body, source.words.count, False):
        return fail(EINVAL, "the kernel's body declares or changes 'i', which is the index of its "
                    "element; choose another name for the variable")
    kernel.uses_position = uses_position(kernel)
    for number in range(kernel.parameter_count):
        parameter = &kernel.parameters[number]
        name = Token(parameter.name, strlen(parameter.name))
        parameter.is_invariant = not may_change(source, name, source.body, source.words.count,
                                                not parameter.flags & SKIFF_POINTER)
        if parameter.flags & SKIFF_POINTER:
            analyze_pointer(kernel, number, name)
    return 0
