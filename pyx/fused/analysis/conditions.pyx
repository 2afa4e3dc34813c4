"""Range analysis: the bound that conditions such as `if (i < n)` put on i at each x[i].

A *limit* is a number that i is sure to be below at some point of the body; at 0 nothing gets there.
Whatever is not understood leaves the limit as it was.

A walk for one element asks the opposite: a limit of 1 says that it is sure to get there, and
whatever is not understood makes that 0.
"""
from libc.stdint cimport int64_t

from pyx.fused.analysis.linear cimport (
    MAX_DEPTH, Linear, are_comparable, find, is_grouped, linear_value,
)
from pyx.fused.compile.lexer cimport Token, token_among
from pyx.fused.compile.macros cimport Source, is_among, is_assignment, step_over, token_at
from pyx.includes.api cimport SKIFF_PORTABLE

# With this, no sum of i's multiples overflows.
cdef const uint64_t MAX_COUNT = 0x100000000000

cdef struct Walk:
    const Facts* facts
    const Source* source
    unsigned number  # of the parameter whose uses count
    int token  # for one element: the token that it must reach
    int64_t bound
    int depth
    bint gave_up  # no condition can be trusted

# The limits after a condition.
cdef struct Outcome:
    int64_t if_true
    int64_t if_false


cdef inline Outcome undecided(const Walk* walk, int64_t limit) noexcept nogil:
    return Outcome(limit, limit) if walk.facts.element < 0 else Outcome(0, 0)


cdef int64_t limit_if_below(Linear left, Linear right, bint or_equal, int64_t limit) noexcept nogil:
    cdef int64_t gap = right.offset + or_equal - left.offset
    if right.slope > 0:
        return limit
    if gap <= 0:
        return 0
    return min(limit, (gap - 1) // left.slope + 1) if left.slope > 0 else limit


cdef Outcome compare(const Walk* walk, int start, int end, int64_t limit) noexcept nogil:
    """A number alone is compared with 0."""
    cdef int at = find(walk.source, start, end, "< <= > >= == !=")
    cdef Token sign = token_at(walk.source, at) if at < end else Token("!=", 2)
    cdef Linear left = linear_value(walk.facts, start, at)
    cdef Linear right = (linear_value(walk.facts, at + 1, end) if at < end
                         else Linear(True, 0, 0, 0, 0))
    if not are_comparable(left, right):
        return undecided(walk, limit)
    cdef int64_t less = limit_if_below(left, right, False, limit)
    cdef int64_t more = limit_if_below(right, left, False, limit)
    cdef int64_t equal = min(limit_if_below(left, right, True, limit),
                             limit_if_below(right, left, True, limit))
    cdef Outcome outcome = Outcome(equal, max(less, more))
    if token_among(sign, "< >="):
        outcome = Outcome(less, max(equal, more))
    elif token_among(sign, "> <="):
        outcome = Outcome(more, max(less, equal))
    if token_among(sign, "!= >= <="):
        return Outcome(outcome.if_false, outcome.if_true)
    return outcome


cdef void record_uses(Walk* walk, int start, int end, int64_t limit) noexcept nogil:
    cdef int at
    for at in range(start, end):
        if (walk.source.words.at[at].indexed == walk.number + 1 if walk.facts.element < 0
                else at == walk.token):
            walk.bound = max(walk.bound, limit)


cdef Outcome ternary(Walk* walk, int start, int question, int end, int64_t limit) noexcept nogil:
    cdef Outcome condition = expression(walk, start, question, limit)
    cdef int colon = question
    cdef int open_ternaries = 1
    while colon < end and open_ternaries > 0:
        colon = find(walk.source, colon + 1, end, "? :")
        open_ternaries += 1 if is_among(walk.source, colon, "?") else -1
    expression(walk, question + 1, colon, condition.if_true)
    expression(walk, colon + 1, end, condition.if_false)
    return undecided(walk, limit)


cdef Outcome operand(Walk* walk, int start, int end, int64_t limit) noexcept nogil:
    """An expression with no &&, ||, ?:, comma or assignment outside brackets."""
    cdef Outcome outcome
    cdef int after, at = start
    if is_grouped(walk.source, start, end):
        return expression(walk, start + 1, end - 1, limit)
    if is_among(walk.source, start, "!") and step_over(walk.source, start + 1) == end:
        outcome = expression(walk, start + 1, end, limit)
        return Outcome(outcome.if_false, outcome.if_true)
    while at < end:
        after = step_over(walk.source, at)
        if is_among(walk.source, at, "( ["):
            expression(walk, at + 1, after - 1, limit)
        else:
            record_uses(walk, at, after, limit)
        at = after
    return compare(walk, start, end, limit)


cdef Outcome split(Walk* walk, int start, int end, int64_t limit) noexcept nogil:
    """Splits an expression at its operator of lowest precedence."""
    cdef Outcome left, right
    cdef int at = start
    while at < end and not (is_among(walk.source, at, ", ; ?") or is_assignment(walk.source, at)):
        at = step_over(walk.source, at)
    if at < end and not is_among(walk.source, at, "?"):
        expression(walk, start, at, limit)
        expression(walk, at + 1, end, limit)
        return undecided(walk, limit)
    cdef int comma = find(walk.source, at, end, ", ;")
    if at < end:
        expression(walk, comma + 1, end, limit)
        return ternary(walk, start, at, comma, limit)
    at = find(walk.source, start, end, "||")
    if at < end:
        left = expression(walk, start, at, limit)
        right = expression(walk, at + 1, end, left.if_false)
        return Outcome(max(left.if_true, right.if_true), right.if_false)
    at = find(walk.source, start, end, "&&")
    if at < end:
        left = expression(walk, start, at, limit)
        right = expression(walk, at + 1, end, left.if_true)
        return Outcome(right.if_true, max(left.if_false, right.if_false))
    return operand(walk, start, end, limit)


cdef Outcome expression(Walk* walk, int start, int end, int64_t limit) noexcept nogil:
    cdef Outcome outcome = undecided(walk, limit)
    walk.depth += 1
    if walk.depth >= MAX_DEPTH:
        record_uses(walk, start, end, outcome.if_true)
    elif start < end:
        outcome = split(walk, start, end, limit)
    walk.depth -= 1
    return outcome


cdef int64_t compound(Walk* walk, int* at, int end, int64_t limit) noexcept nogil:
    """A statement that starts with a word and a condition in brackets."""
    cdef int start = at[0]
    cdef int64_t maybe = undecided(walk, limit).if_true
    at[0] = step_over(walk.source, start + 1)
    cdef Outcome condition = expression(walk, start + 2, at[0] - 1, limit)
    if is_among(walk.source, start, "switch"):  # a case label can jump past conditions
        start, at[0] = at[0], step_over(walk.source, at[0])
        walk.gave_up |= not is_among(walk.source, start, "{")
        record_uses(walk, start, min(at[0], end), maybe)
        return maybe
    if not is_among(walk.source, start, "if"):
        statement(walk, at, end, maybe)
        return maybe
    limit = statement(walk, at, end, condition.if_true)
    if is_among(walk.source, at[0], "else"):
        at[0] += 1
        return max(statement(walk, at, end, condition.if_false), limit)
    return max(limit, condition.if_false)


cdef bint may_return(const Source* source, int at, int end) noexcept nogil:
    while at < end and not is_among(source, at, "return"):
        at += 1
    return at < end


cdef int64_t statement(Walk* walk, int* at, int end, int64_t limit) noexcept nogil:
    """Moves `at` past it, and gives the limit there."""
    cdef int start = at[0]
    cdef int inner = start + 1
    cdef int64_t before = limit
    walk.gave_up |= start >= end or walk.depth >= MAX_DEPTH
    if walk.gave_up:
        return limit
    walk.depth += 1
    if is_among(walk.source, start, "{"):
        at[0] = step_over(walk.source, start)
        while inner < at[0] - 1 and not walk.gave_up:
            limit = statement(walk, &inner, at[0] - 1, limit)
    elif is_among(walk.source, start, "if for while switch") and is_among(walk.source, inner, "("):
        limit = compound(walk, at, end, limit)
    elif is_among(walk.source, start, "do"):
        at[0], limit = inner, undecided(walk, limit).if_true
        statement(walk, at, end, limit)
        statement(walk, at, end, limit)
    else:
        at[0] = find(walk.source, start, end, ";") + 1
        walk.gave_up |= (find(walk.source, start, at[0], "if else for while do switch goto") < at[0]
                         or is_among(walk.source, inner, ":"))
        expression(walk, start, at[0] - 1, limit)
        limit = 0 if is_among(walk.source, start, "return") else limit
    walk.depth -= 1
    return limit if limit == before or may_return(walk.source, start, at[0]) else before


cdef int64_t walk_body(const Facts* facts, unsigned number, int token,
                       int64_t limit) noexcept nogil:
    cdef Walk walk = Walk(facts, &facts.kernel.source, number, token, 0, 0, False)
    cdef int at = walk.source.body
    walk.gave_up = facts.kernel.language != SKIFF_PORTABLE or walk.source.uncertain
    statement(&walk, &at, walk.source.words.count, limit)
    return undecided(&walk, limit).if_true if walk.gave_up else walk.bound


cdef uint64_t conditions_bound(const Kernel* kernel, unsigned number, const skiff_scalar* values,
                               uint64_t count) noexcept nogil:
    cdef Facts facts = Facts(kernel, values, count, -1)
    return count if count > MAX_COUNT else <uint64_t>walk_body(&facts, number, 0, count)


cdef bint is_always_reached(const Facts* facts, int token) noexcept nogil:
    return walk_body(facts, 0, token, 1) > 0
