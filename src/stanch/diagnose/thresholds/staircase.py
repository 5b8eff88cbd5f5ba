"""Sets when a few rises, far apart, are one line's growth by the epoch."""

from stanch.units import MB

# Two copies may be a model and its target.
FEWEST = 3
# A smaller jump may be a few chance samples.
SMALLEST = 2 * MB
# A rise that is younger may be a spike, or a new copy whose forerunner is about to go.
SETTLING_SECONDS = 2
# A rise under this share of the whole is a stray sample, and does not end a rest.
STRAY_RISE_SHARE = 0.005
# Jumps that come closer together are an ordinary trend.
SHORTEST_REST = 5
# A rest under this share of the longest is a pause within a jump.
REST_IN_LONGEST = 0.25
# A table that doubles as it grows has jumps that differ by more.
SIZES_DIFFER = 1.3
# Jumps that make less of the rise are only the steeper moments of a slope.
SHARE_OF_THE_RISE = 0.8
# The gaps between epochs vary by up to this factor, and the stages of a start-up by more.
GAPS_DIFFER = 2
# A series that rises for more than this share of the time has no jumps.
RISING_SHARE = 0.5
# After this many usual gaps with no jump, the staircase has ended.
OVERDUE = 1.6
