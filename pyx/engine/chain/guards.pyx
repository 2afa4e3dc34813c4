"""Finds the windows that a chain waits on and then uses, and says when they may be written."""
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free

from pyx.base.errors cimport fail_memory
from pyx.base.system cimport deadline_after
from pyx.engine.core.locks cimport endpoint_lock, endpoint_unlock, listener_lock, listener_unlock
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold, window_unreference
from pyx.engine.core.types cimport ENDPOINT_OPEN, Guard, Window
from pyx.engine.core.window_table cimport window_table_at, window_table_below
from pyx.engine.core.wire cimport MAX_LOCKED, STEP_FORWARD, STEP_PLAIN, STEP_WAIT
from pyx.engine.progress.progress cimport send_and_release
from pyx.engine.progress.wait cimport wait_until
from pyx.engine.target.lock_server cimport (
    guard_add, guard_await, guard_remove, lock_release, lock_take, tell_of_locking,
)
from pyx.includes.api cimport (
    SKIFF_CONST, SKIFF_LAUNCH, SKIFF_MAX_STEPS, SKIFF_POINTER, SKIFF_READ, SKIFF_WRITE,
)
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_get_pointer
from pyx.memory.span cimport Span, span_at, spans_may_overlap

cdef const double STOP_TIME = 0.2  # between looks at whether the chain has been stopped

cdef enum:
    WAITS = 1
    USES = 2

cdef struct Plan:
    Guard guard
    Plan* next
    bint added
    bint has_waited
    char roles[SKIFF_MAX_STEPS]


cdef inline Window* window_at(const Endpoint* ep, uint64_t offset) noexcept nogil:
    return <Window*>window_table_below(&ep.windows.local, offset)


cdef inline bint notifies(const TriggeredStep* step) noexcept nogil:
    return step.spec.role == STEP_PLAIN and step.spec.frame.kind == SKIFF_WRITE


cdef int list_windows(const Endpoint* ep, const TriggeredStep* step, bint written,
                      Window** windows) noexcept nogil:
    """Ours that the step uses; or only those that it may write."""
    cdef int count = 0
    cdef unsigned at, flags
    if step.spec.role == STEP_FORWARD:
        windows[0] = window_at(ep, step.spec.own_offset)
        return not written or step.spec.frame.kind == SKIFF_READ
    if step.spec.role == STEP_PLAIN and step.spec.frame.kind == SKIFF_LAUNCH:
        for at in range(step.fields.call.argument_count):
            flags = step.kernel.parameters[at].flags
            if flags & SKIFF_POINTER and not (written and flags & SKIFF_CONST):
                windows[count] = window_at(ep, step.fields.arguments[at])
                count += 1
    return count


cdef bint share_memory(const Window* one, const Window* other) noexcept nogil:
    if one == NULL:
        return False
    cdef Span first = span_at(&one.start, one.info.length, NULL)
    cdef Span second = span_at(&other.start, other.info.length, NULL)
    return spans_may_overlap(&first, &second)


cdef char role_of(const Endpoint* ep, const TriggeredStep* step,
                  const Window* window) noexcept nogil:
    cdef Window* windows[MAX_LOCKED]
    cdef int at
    if step.spec.role == STEP_WAIT:
        return WAITS if window_at(ep, step.spec.own_offset) == window else 0
    for at in range(list_windows(ep, step, False, windows)):
        if windows[at] == window or share_memory(windows[at], window):
            return USES
    return 0


cdef Plan* plan_for(const Guards* guards, const Window* window) noexcept nogil:
    cdef Plan* plan = <Plan*>guards.first
    while plan != NULL and plan.guard.window != window:
        plan = plan.next
    return plan


cdef int awaited_from(const Guards* guards, const Plan* plan, int position) noexcept nogil:
    """The waits from that step on, up to the next use of what a wait has brought."""
    cdef int count = 0
    while True:
        position %= guards.step_count
        if plan.roles[position] == USES and (count > 0 or plan.has_waited):
            return count
        count += plan.roles[position] == WAITS
        position += 1


cdef int add_plan(Guards* guards, const Endpoint* ep, Window* window) noexcept nogil:
    """None if the chain only counts the window's notifications."""
    cdef Plan* plan = <Plan*>calloc(1, sizeof(Plan))
    cdef char roles = 0
    cdef int at
    if plan == NULL:
        return fail_memory()
    for at in range(guards.step_count):
        plan.roles[at] = role_of(ep, &guards.steps[at], window)
        roles |= plan.roles[at]
    if not roles & USES:
        free(plan)
        return 0
    atomic_add(&window.references, 1)
    plan.guard.window, plan.guard.awaited = window, awaited_from(guards, plan, 0)
    plan.next, guards.first = <Plan*>guards.first, plan
    for at in range(guards.step_count):
        if plan.roles[at] == WAITS:
            guards.steps[at].guard = &plan.guard
    return 0


cdef int guards_plan(Guards* guards, Endpoint* ep, TriggeredStep* steps, int count) noexcept nogil:
    cdef Window* window
    cdef int result = 0
    cdef int at
    guards.steps, guards.step_count = steps, count
    endpoint_lock(ep)
    for at in range(count):
        window = window_at(ep, steps[at].spec.own_offset)
        if steps[at].spec.role == STEP_WAIT and window != NULL and steps[at].guard == NULL:
            result = result or add_plan(guards, ep, window)
    endpoint_unlock(ep)
    return result


cdef void tell(Endpoint* ep, Window* window) noexcept nogil:
    """A peer that has yet to hear of the window learns it from the announcement."""
    endpoint_lock(ep)
    if (ep.state == ENDPOINT_OPEN and window_table_at(&ep.windows.local, window.info.offset)
            == &window.info and tell_of_locking(ep, window)):
        send_and_release(ep)
    endpoint_unlock(ep)


cdef void tell_peers(Window* window) noexcept nogil:
    if window.listener == NULL:
        tell(window.endpoint, window)
        return
    listener_lock(window.listener)
    cdef Endpoint* ep = window.listener.first
    while ep != NULL:
        tell(ep, window)
        ep = ep.conn.next
    listener_unlock(window.listener)


cdef bint has_seen(Endpoint* ep, void* unused) noexcept nogil:
    return not atomic_get(&ep.target.locking_unseen) or atomic_get(&ep.error)


cdef Endpoint* peer_to_await(Window* window) noexcept nogil:
    """Held."""
    if window.listener == NULL:
        return NULL if has_seen(window.endpoint, NULL) else endpoint_hold(window.endpoint)
    listener_lock(window.listener)
    cdef Endpoint* ep = window.listener.first
    while ep != NULL and has_seen(ep, NULL):
        ep = ep.conn.next
    if ep != NULL:
        endpoint_hold(ep)
    listener_unlock(window.listener)
    return ep


cdef void await_peers(Window* window, const int* stop) noexcept nogil:
    cdef Endpoint* ep
    while not atomic_get(stop):
        ep = peer_to_await(window)
        if ep == NULL:
            break
        endpoint_lock(ep)
        wait_until(ep, has_seen, NULL, deadline_after(STOP_TIME))
        endpoint_unlock(ep)
        endpoint_drop(ep)


cdef void guards_start(Guards* guards, const int* stop) noexcept nogil:
    cdef Plan* plan = <Plan*>guards.first
    while plan != NULL:
        guard_add(&plan.guard)
        tell_peers(plan.guard.window)
        plan.added, plan = True, plan.next
    plan = <Plan*>guards.first
    while plan != NULL:
        await_peers(plan.guard.window, stop)
        plan = plan.next


cdef bint guards_is_last_use(const Guards* guards, const TriggeredStep* step) noexcept nogil:
    cdef const Plan* plan = <Plan*>guards.first
    while plan != NULL and plan.roles[step - guards.steps] != USES:
        plan = plan.next
    return plan != NULL and awaited_from(guards, plan, step - guards.steps + 1) > 0


cdef void unlock(Guards* guards) noexcept nogil:
    if guards.lock != NULL:
        lock_release(guards.lock)
        guards.lock = NULL


cdef void guards_step_done(Guards* guards, const TriggeredStep* step) noexcept nogil:
    cdef Plan* plan = <Plan*>guards.first
    cdef int position = step - guards.steps
    if notifies(step) and not (position + 1 < guards.step_count and notifies(step + 1)):
        unlock(guards)
    while plan != NULL:
        plan.has_waited |= plan.roles[position] == WAITS
        if plan.roles[position] == USES:
            guard_await(&plan.guard, awaited_from(guards, plan, position + 1))
        plan = plan.next


cdef void guards_end(Guards* guards) noexcept nogil:
    cdef Plan* plan
    unlock(guards)
    while guards.first != NULL:
        plan = <Plan*>guards.first
        guards.first = plan.next
        if plan.added:
            guard_remove(&plan.guard)
            tell_peers(plan.guard.window)
        window_unreference(plan.guard.window)
        free(plan)


cdef bint feeds_another_chain(const Guards* guards, const Endpoint* ep,
                              const Window* window) noexcept nogil:
    cdef int at
    if window == NULL or atomic_get_pointer(&window.guards) == NULL or plan_for(guards, window):
        return False
    for at in range(guards.step_count):
        step = &guards.steps[at]
        if notifies(step) and window_at(ep, step.spec.frame.offset) == window:
            return True
    return False


cdef int guards_lock_step(Guards* guards, Endpoint* ep, const TriggeredStep* step,
                          const int* stop) noexcept nogil:
    cdef Window* written[MAX_LOCKED]
    cdef Window* wanted[MAX_LOCKED]
    cdef int count = 0
    cdef int at
    if guards.lock != NULL:
        return 0
    endpoint_lock(ep)
    while step != guards.steps + guards.step_count and not notifies(step):
        for at in range(list_windows(ep, step, True, written)):
            if count < MAX_LOCKED and feeds_another_chain(guards, ep, written[at]):
                atomic_add(&written[at].references, 1)
                wanted[count] = written[at]
                count += 1
        step += 1
    endpoint_unlock(ep)
    cdef int result = lock_take(wanted, count, stop, &guards.lock) if count > 0 else 0
    for at in range(count):
        window_unreference(wanted[at])
    return result
