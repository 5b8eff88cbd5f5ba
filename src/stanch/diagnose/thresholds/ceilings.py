"""Sets when a limit counts as a ceiling, and how a buffer's full size is estimated."""

from stanch.diagnose.thresholds.trends import TrendCriteria

# A ceiling is its own evidence, and a buffer that will not fit must not wait as long as a leak.
FILLING = TrendCriteria(seconds=12, slices=4, share_of_age=0.02)
# A test whose level strays further from the container's size only fires now and then.
GUARD_TOLERANCE = 0.15
# Every loop ends some day, so one that takes longer than this is no ceiling.
LONGEST_ROLLOUT_SECONDS = 1800
# An array whose reserved size varies by more is being regrown, not filled.
FIXED_SIZE_TOLERANCE = 1.05
# A limit that cannot be read keeps a holder undecided until it has grown for this long.
BENEFIT_OF_THE_DOUBT_SECONDS = 900
# A holder's growth counts from when it last had under this share of its rise, as noise may give.
SHARE_BEFORE_GROWTH = 0.05

# A buffer has gained at most this many times its rate since its snapshot. More is not its own.
MOST_GAIN_IN_RATES = 1.5
# A buffer that holds this many times what its snapshot saw has native memory that the walk missed.
UNSEEN_IN_WALKED = 2
# Samples within this many errors of the weighed size yield to it, or the bound would magnify them.
AGREEMENT_IN_ERRORS = 3
# Two snapshots tell a fixed part from the items only if the first had at most this share of them.
MOST_SHARE_TO_COMPARE = 0.6
# A smaller type of number that saves less of a buffer than this is not worth the change.
LEAST_SAVING = 0.1
# Buffers whose filled shares differ by more than this part are not arrays of one buffer.
IN_STEP = 0.2
# Buffers whose times to fill differ by more than this factor, beyond any noise, are separate too.
IN_STEP_TIMES = 2
# A buffer that has lately filled at under this share of its pace has left its random warm-up.
SLOWED_DOWN = 0.8
