"""The order in which causes are asked. Each sees only the growth that those before it left.

A comment gives the reason for each constraint. Where none stands, none is known.
"""

from collections.abc import Iterable
from typing import Protocol

from stanch.diagnose.case import Case
from stanch.diagnose.causes import (
    autograd_cycle,
    autograd_retention,
    boosted_trees,
    buffer_filling,
    cell_by_cell,
    container_growth,
    copy_on_write,
    cyclic_garbage,
    dying_away,
    fd_leak,
    first_traces,
    fragmentation,
    graph_growth,
    kept_object_refs,
    library_episode,
    native_leak,
    object_store,
    process_leak,
    queue_backlog,
    recompiling,
    refcount_leak,
    retracing,
    segment_table,
    shared_memory,
    task_events,
    thread_leak,
    unbounded_episode,
    unknown,
    unread_guard,
    view_pins_base,
)
from stanch.diagnose.claims import Claim


class Cause(Protocol):
    def explain(self, case: Case) -> Iterable[Claim]: ...


# Early, since one such leak lies in many holders and in native memory. Any later cause would
# report the pieces one by one, or call a framework's capped cache a buffer.
_FROM_A_FRAMEWORKS_COUNT: tuple[Cause, ...] = (
    retracing,
    # After retracing, which can name the user's function and its argument.
    recompiling,
    # After these, since it takes the growth of any function that was traced lately.
    first_traces,
    graph_growth,
    # Before autograd_retention, which would take the tensors and leave their graphs.
    autograd_cycle,
    autograd_retention,
)

# Before the holders. A list of threads or files is a growing container too, but it runs out of
# threads or descriptors first, and its fix is to close them.
_FROM_THE_KERNELS_COUNT: tuple[Cause, ...] = (thread_leak, fd_leak)

# Before all that follow, which would call the same growth a leak: a false alarm is worse than
# a slow answer.
_MAY_BE_NO_LEAK: tuple[Cause, ...] = (
    # The exception, before buffer_filling: a capacity that is meant for slices is no ceiling.
    view_pins_base,
    # Before dying_away and unread_guard: a ceiling that was read says more than either doubt.
    buffer_filling,
    # Before unread_guard: growth that is clearly ending needs no limit, and is steady.
    dying_away,
    unread_guard,
    # Before container_growth, so that shared_memory gets to name what keeps the segments.
    segment_table,
)

_HELD: tuple[Cause, ...] = (
    # Before the episodes: a queue is emptied by its consumer, whatever test stands near it.
    queue_backlog,
    # Before unbounded_episode, which would report each of a library's lists by itself.
    library_episode,
    unbounded_episode,
    # Before container_growth, which would see only the references, and not what they keep.
    kept_object_refs,
    # Last of these, since it takes every holder that is left.
    container_growth,
)

_NOT_HELD: tuple[Cause, ...] = (
    # Before native_leak: the buffers of leaked objects look like unowned native memory.
    refcount_leak,
    cyclic_garbage,
    # Before native_leak, since a model that grows is unowned native memory too.
    boosted_trees,
    native_leak,
)

# After all that samples can explain, since these take what is left of the growth in size.
_FROM_SIZES: tuple[Cause, ...] = (
    # Before the rest of these, since it adds to the rates of earlier findings.
    fragmentation,
    # These two have a known size. They go before the causes that read the whole job's growth.
    task_events,
    object_store,
    # Before process_leak, which takes all of the job's growth that is still unexplained.
    shared_memory,
    # Before copy_on_write: each leaked worker also copies pages, which is not the cause.
    process_leak,
    copy_on_write,
)

ORDER: tuple[Cause, ...] = (
    # Before all: whatever it is, a person asked for each piece of it.
    cell_by_cell,
    *_FROM_A_FRAMEWORKS_COUNT,
    *_FROM_THE_KERNELS_COUNT,
    *_MAY_BE_NO_LEAK,
    *_HELD,
    *_NOT_HELD,
    *_FROM_SIZES,
    # Last: it takes whatever still grows, and calls it undecided.
    unknown,
)

# The other causes read host figures, or would take a graph's saved tensors for a native leak.
_POSSIBLE_ON_A_DEVICE = (cell_by_cell, autograd_cycle, autograd_retention, *_MAY_BE_NO_LEAK, *_HELD)
_POSSIBLE_ON_A_DEVICE += (cyclic_garbage, unknown)
ON_A_DEVICE = tuple(cause for cause in ORDER if cause in _POSSIBLE_ON_A_DEVICE)
