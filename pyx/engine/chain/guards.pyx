"""Keeps peers from overwriting a triggered chain's input before the chain has used it.

A window that a chain waits on and then uses gets a guard. Peers must lock such a window before they
write it, and target/lock_server.pyx grants the lock only while the chain awaits a write.
"""
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free

from pyx.base.errors cimport fail_memory
from pyx.base.system cimport deadline_after
from pyx.engine.api.close cimport first_peer, has_released, next_peer, window_scope
from pyx.engine.core.locks cimport endpoint_lock, endpoint_unlock
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold, window_unreference
from pyx.engine.core.types cimport ENDPOINT_OPEN, Guard, Window
from pyx.engine.core.window_table cimport window_table_below
from pyx.engine.core.wire cimport MAX_LOCKED, STEP_FORWARD, STEP_PLAIN, STEP_WAIT
from pyx.engine.progress.progress cimport send_and_release
from pyx.engine.progress.wait cimport wait_until
from pyx.engine.target.lock_server cimport (
    STOP_CHECK_INTERVAL, announce_locking, guard_add, guard_await, guard_remove, lock_release,
    lock_take,
)
from pyx.includes.api cimport (
    SKIFF_CONST, SKIFF_LAUNCH, SKIFF_MAX_STEPS, SKIFF_POINTER, SKIFF_READ, SKIFF_WRITE,
)
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_get_pointer
from pyx.memory.span cimport Span, span_at, spans_may_overlap

# What a step does with a window.
cdef enum:
    WAITS = 1
    USES = 2

cdef struct GuardedWindow:
    Guard guard
    GuardedWindow* next
    bint added  # to the lock server
    bint has_waited
    char roles[SKIFF_MAX_STEPS]  # for each step: WAITS, USES or 0


cdef inline Window* window_at(const Endpoint* ep, uint64_t offset) noexcept nogil:
    return <Window*>window_table_below(&ep.windows.local, offset)


cdef inline bint notifies(const TriggeredStep* step) noexcept nogil:
    return step.spec.role == STEP_PLAIN and step.spec.frame.kind == SKIFF_WRITE


cdef int list_windows(const Endpoint* ep, const TriggeredStep* step, bint written,
                      Window** windows) noexcept nogil:
    """Lists the local windows that the step uses, or with `written` those that it may write."""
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


cdef GuardedWindow* find_guarded(const Guards* guards, const Window* window) noexcept nogil:
    cdef GuardedWindow* guarded = <GuardedWindow*>guards.first
    while guarded != NULL and guarded.guard.window != window:
        guarded = guarded.next
    return guarded


cdef int awaited_from(const Guards* guards, const GuardedWindow* guarded,
                      int position) noexcept nogil:
    """Counts the waits from that step on, up to the next step that uses the awaited data."""
    cdef int count = 0
    while True:
        position %= guards.step_count
        if guarded.roles[position] == USES and (count > 0 or guarded.has_waited):
            return count
        count += guarded.roles[position] == WAITS
        position += 1


cdef int add_guard(Guards* guards, const Endpoint* ep, Window* window) noexcept nogil:
    """Adds no guard if the chain only waits on the window, and never uses its data."""
    cdef GuardedWindow* guarded = <GuardedWindow*>calloc(1, sizeof(GuardedWindow))
    cdef char roles = 0
    cdef int at
    if guarded == NULL:
        return fail_memory()
    for at in range(guards.step_count):
        guarded.roles[at] = role_of(ep, &guards.steps[at], window)
        roles |= guarded.roles[at]
    if not roles & USES:
        free(guarded)
        return 0
    atomic_add(&window.references, 1)
    guarded.guard.window, guarded.guard.awaited = window, awaited_from(guards, guarded, 0)
    guarded.next, guards.first = <GuardedWindow*>guards.first, guarded
    for at in range(guards.step_count):
        if guarded.roles[at] == WAITS:
            guards.steps[at].guard = &guarded.guard
    return 0


cdef int guards_plan(Guards* guards, Endpoint* ep, TriggeredStep* steps, int count) noexcept nogil:
    """Finds the windows that need a guard."""
    cdef Window* window
    cdef int result = 0
    cdef int at
    guards.steps, guards.step_count = steps, count
    endpoint_lock(ep)
    for at in range(count):
        window = window_at(ep, steps[at].spec.own_offset)
        if steps[at].spec.role == STEP_WAIT and window != NULL and steps[at].guard == NULL:
            result = result or add_guard(guards, ep, window)
    endpoint_unlock(ep)
    return result


cdef void send_locking(Window* window) noexcept nogil:
    """Tells each peer whether it must lock the window. An announcement not yet sent will say so."""
    cdef Endpoint* ep = first_peer(window_scope(window))
    while ep != NULL:
        endpoint_lock(ep)
        if (ep.state == ENDPOINT_OPEN and not has_released(ep, window)
                and announce_locking(ep, window)):
            send_and_release(ep)
        endpoint_unlock(ep)
        ep = next_peer(window_scope(window), ep)


cdef bint has_confirmed(Endpoint* ep, void* unused) noexcept nogil:
    return not atomic_get(&ep.target.locking_unseen) or atomic_get(&ep.error)


cdef Endpoint* peer_to_await(Window* window) noexcept nogil:
    """Returns a reference to an endpoint whose peer has not confirmed the locking, or NULL."""
    cdef Endpoint* awaited = NULL
    cdef Endpoint* ep = first_peer(window_scope(window))
    while ep != NULL:
        if awaited == NULL and not has_confirmed(ep, NULL):
            awaited = endpoint_hold(ep)
        ep = next_peer(window_scope(window), ep)
    return awaited


cdef void await_peers(Window* window, const int* stop) noexcept nogil:
    cdef Endpoint* ep
    while not atomic_get(stop):
        ep = peer_to_await(window)
        if ep == NULL:
            break
        endpoint_lock(ep)
        wait_until(ep, has_confirmed, NULL, deadline_after(STOP_CHECK_INTERVAL))
        endpoint_unlock(ep)
        endpoint_drop(ep)


cdef void guards_start(Guards* guards, const int* stop) noexcept nogil:
    """Once it returns, no peer starts a write to those windows without a lock."""
    cdef GuardedWindow* guarded = <GuardedWindow*>guards.first
    while guarded != NULL:
        guard_add(&guarded.guard)
        send_locking(guarded.guard.window)
        guarded.added, guarded = True, guarded.next
    guarded = <GuardedWindow*>guards.first
    while guarded != NULL:
        await_peers(guarded.guard.window, stop)
        guarded = guarded.next


cdef bint feeds_another_chain(const Guards* guards, const Endpoint* ep,
                              const Window* window) noexcept nogil:
    cdef int at
    if window == NULL or atomic_get_pointer(&window.guards) == NULL or find_guarded(guards, window):
        return False
    for at in range(guards.step_count):
        step = &guards.steps[at]
        if notifies(step) and window_at(ep, step.spec.frame.offset) == window:
            return True
    return False


cdef int guards_lock_step(Guards* guards, Endpoint* ep, const TriggeredStep* step,
                          const int* stop) noexcept nogil:
    """Before a launch or a forward, locks the windows that it fills for another chain. They stay
    locked until this chain has notified them."""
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


cdef bint guards_is_last_use(const Guards* guards, const TriggeredStep* step) noexcept nogil:
    """Whether a guarded window may be written again once this step has read it."""
    cdef const GuardedWindow* guarded = <GuardedWindow*>guards.first
    while guarded != NULL and guarded.roles[step - guards.steps] != USES:
        guarded = guarded.next
    return guarded != NULL and awaited_from(guards, guarded, step - guards.steps + 1) > 0


cdef void release_lock(Guards* guards) noexcept nogil:
    if guards.lock != NULL:
        lock_release(guards.lock, NULL)
        guards.lock = NULL


cdef void guards_step_done(Guards* guards, const TriggeredStep* step) noexcept nogil:
    cdef GuardedWindow* guarded = <GuardedWindow*>guards.first
    cdef int position = step - guards.steps
    if notifies(step) and not (position + 1 < guards.step_count and notifies(step + 1)):
        release_lock(guards)
    while guarded != NULL:
        guarded.has_waited |= guarded.roles[position] == WAITS
        if guarded.roles[position] == USES:
            guard_await(&guarded.guard, awaited_from(guards, guarded, position + 1))
        guarded = guarded.next


cdef void guards_end(Guards* guards) noexcept nogil:
    cdef GuardedWindow* guarded
    release_lock(guards)
    while guards.first != NULL:
        guarded = <GuardedWindow*>guards.first
        guards.first = guarded.next
        if guarded.added:
            guard_remove(&guarded.guard)
            send_locking(guarded.guard.window)
        window_unreference(guarded.guard.window)
        free(guarded)
