"""Sets how a holder is measured, and when its series counts as growing."""

from dataclasses import dataclass

from stanch.units import KB, MB

# Healthy libraries creep by less than this, and it takes a day to reach 1.4 GB.
FLOOR = 1 * MB / 60


@dataclass(frozen=True)
class Demand:
    """How much growth a fit asks for. The defaults are those for a leak."""

    # Warm-up is mostly over sooner.
    seconds: float = 30
    # Fewer separate rises may be the stages of a start-up.
    steps: int = 5
    # A smaller rise can be a few chance samples.
    rise: float = 0.4 * MB
    # See FLOOR.
    rate: float = FLOOR
    # A burst of the same length means less in a job that has run for long.
    share_of_age: float = 0.1


# See Demand.
OF_A_LEAK = Demand()
# One line's copy of each epoch is known sooner. Two copies may be a model and its target.
BY_THE_EPOCH = Demand(steps=3, rise=6 * MB)
# A ceiling is its own evidence, and a buffer that will not fit must not wait as long as a leak.
FILLING = Demand(seconds=12, steps=4, share_of_age=0.02)
# Allocators keep and return memory in lumps, which a process's size would show as growth.
OF_SIZE = Demand(rise=4 * MB)
# A loader or a logger starts a few more threads or files than it ends for a while.
OF_COUNTS = Demand(rise=8, rate=0)
# A job that gains this much, too lately for any finding, must not be called healthy.
RECENT = Demand(seconds=15, rise=8 * MB, share_of_age=0.01)
# A snapshot needs far less than a leak does, so that three exist by the time of a verdict.
FOR_A_SNAPSHOT = Demand(seconds=6, steps=3, rise=1536 * KB, rate=FLOOR / 2, share_of_age=0.02)
# Caches fill a little after a loop begins, so slight growth must last to earn a snapshot.
SLIGHT_FOR_A_SNAPSHOT = Demand(seconds=25, steps=3, share_of_age=0.02)

# A rise of this size counts at any rate, so that slow growth is not ignored for ever.
RISE_THAT_ALWAYS_COUNTS = 32 * MB
# This caps `share_of_age`, so that a leak that starts on day two does not wait for hours.
LONGEST_WAIT = 600
# A rise or a fall must be this many standard errors, since the samples of a full buffer wander.
ERRORS = 3
# Growth at under this share of an earlier pace is another stretch of the life, or has stopped.
LEAST_EVEN = 0.2
# After this many times its longest rest with no rise, growth has stopped.
OVERDUE = 1.6
# A rate that falls by less than this share from segment to segment only wobbles.
LEAST_FALL = 0.03
# A loop that slows as it leaks has a longer time constant than this, and than half of its age.
LONGEST_DECAY_SECONDS = 100

# Two snapshots can both catch the rise of a saw-tooth. More than three would slow the diagnosis.
SNAPSHOTS_COMPARED = 3
# A part with this share of a whole accounts for it, as far as samples can tell.
TELLING_SHARE = 0.3
# With a standard error above this share of the whole, samples rise unevenly and would miss a leak.
COARSE = 0.08
# Two paces or sizes of one thing differ by less than this share.
TOLERANCE = 0.2
# Many light objects are weighed together, so a gain under this share of them may be chance.
WEIGHING_ERROR = 0.05
# A few new traces, workers or segments come with any new phase, such as the first evaluation.
FEWEST_NEW = 4
# An autograd graph varies by fewer nodes from step to step.
FEWEST_NEW_GRAPH_NODES = 20
# Only the lines of this many largest sites are a growth's own, since a stray sample has a line too.
OWN_SITES = 3
