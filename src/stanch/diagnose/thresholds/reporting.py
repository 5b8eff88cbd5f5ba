"""Sets what a report says or leaves out, once the findings are settled."""

from stanch.diagnose.thresholds.trends import TrendCriteria
from stanch.units import MB

# A job that gains this much, too lately for any finding, must not be called healthy.
RECENT_GROWTH = TrendCriteria(seconds=15, slices=5, rise=8 * MB, share_of_age=0.01)
# Every shell and helper is seen from outside only. A note on each smaller one would be noise.
SMALLEST_BLIND_PROCESS = 50 * MB

# More lines than this bury the first.
MOST_LINES = 4
# At most this many of a finding's lines allocate, which leaves room for the line that keeps.
MOST_ALLOCATING_LINES = 3
# A line that allocates under this share of the growth is not worth naming.
SMALLEST_LINE_SHARE = 0.1
# The keeping line is sought near this many largest sites, so that a stray sample cannot pick it.
SITES_NEAR_KEEPING_LINE = 3
# A library that allocates under this share must not match an entry of the catalogue.
SMALLEST_LIBRARY_SHARE = 1 / 20
# A release that frees under this share of a holder shows that something else holds it too.
RELEASE_PROVES = 0.3
# The path to "most of its bytes" ends where no child has this share, lest it name a minor part.
MOST_OF_ITS_BYTES = 0.5
# A mixed growth is said to lie in malloc's heap only if more than this share does.
MOSTLY_IN_HEAP = 0.5

# A counter whose slowest pace is under this share of its fastest starts afresh in an inner loop.
EVEN_STEPS = 0.25
# Over fewer steps, one more or less would change the bytes per step too much.
FEWEST_STEPS = 10
# Rates are estimates, so `stanch compare` calls a leak worse only from this ratio.
WORSE = 1.5
# A smaller share of a leak from before an attach is within the error of its samples.
OLD_SHARE_WORTH_TELLING = 0.1
