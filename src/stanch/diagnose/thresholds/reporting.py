"""Sets what a report says or leaves out, once the findings are settled."""

from stanch.units import MB

# Every shell and helper is seen from outside only. A note on each smaller one would be noise.
SMALLEST_BLIND_PROCESS = 50 * MB

# More lines than this bury the first.
MOST_LINES = 4
# A line, a saving or an older part with under this share of a finding is not worth telling.
SMALLEST_SHARE = 0.1
# A shorter collection has too few reference counts to be why pages are copied.
FEWEST_SHARED_ITEMS = 1000
# Over fewer steps, one more or less would change the bytes per step too much.
FEWEST_STEPS = 10
# Rates are estimates, so `stanch compare` calls a leak worse only from this ratio.
WORSE = 1.5
