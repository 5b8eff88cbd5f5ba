"""Sets when a series counts as growing, and when its growth counts as dying away."""

from dataclasses import dataclass

from stanch.units import MB

# Healthy libraries creep by less than this, and it takes a day to reach 1.4 GB.
FLOOR = 1 * MB / 60


@dataclass(frozen=True)
class TrendCriteria:
    """How much evidence of growth to ask for. The defaults are those for a leak."""

    # Warm-up is mostly over sooner.
    seconds: float = 30
    # Each slice must be higher than the last, which rules out a single jump or a saw-tooth.
    slices: int = 5
    # A smaller rise can be a few chance samples.
    rise: float = 0.4 * MB
    # See FLOOR.
    rate: float = FLOOR
    # A burst of the same length means less in a job that has run for long.
    share_of_age: float = 0.1


# A rise of this size counts at any rate, so that slow growth is not ignored for ever.
RISE_THAT_ALWAYS_COUNTS = 32 * MB
# This caps `share_of_age`, so that a leak that starts on day two does not wait for hours.
LONGEST_WAIT = 600
# The longest window leaves out the start of a process, which always rises.
LONGEST_WINDOW_IN_AGES = 0.92
# Each window is this share of the last, so that growth is seen whenever it began.
NEXT_WINDOW = 0.8
# A window that is closer than this to the shortest would only repeat it.
DISTINCT_WINDOW = 1.1
# A slice that rises by less than this share of the usual rise stood still: growth has stopped.
LEAST_EVEN_RISE = 0.15
# The readings of a saw-tooth can rise by chance, but not by this many times their jitter.
JITTER_MARGIN = 3
# A slice that rises by this many usual rises holds a one-off jump, which would inflate the rate.
JUMP_IN_USUAL_RISES = 2.5
# A rate this many times the recent one is mostly warm-up, so the recent one is given.
WARM_UP_IN_RECENT_RATES = 2
# The lowest points of this many slices give a slope that one spike or dip does not move.
ENVELOPE_SLICES = 5

# The rate must fall by this share in every slice, or a wobble would pass for decay.
LEAST_FALL_A_SLICE = 0.03
# The rate must fall by this many standard errors in all, or sampling noise would pass for decay.
LEAST_FALL_IN_ERRORS = 3
# A late window that keeps this share of its rate is straight: warm-up had only looked like decay.
STRAIGHT = 0.9
# A noisy late window confirms decay if the latest rate is under this share of that window's rate.
SLOWED = 0.8
# A loop that slows as it leaks has a longer time constant than this, and must stay a leak.
LONGEST_DECAY_SECONDS = 100
# In a long run, the limit on the time constant is this share of the job's age.
LONGEST_DECAY_IN_AGES = 0.5
# Growth that still has more than this share of its rate may not level off, so it is undecided.
CLEAR_DECAY = 0.55

# Allocators keep and return memory in lumps, which a process's size would show as growth.
OF_SIZE = TrendCriteria(rise=4 * MB)
# Shares are measured seldom, and not during a snapshot, so five slices would leave one empty.
OF_SHARES = TrendCriteria(rise=4 * MB, slices=4)
