"""Sets which node of a path is the holder, and whether it keeps what it gets."""

# Two snapshots can both catch the rise of a saw-tooth. More than three would slow the diagnosis.
SNAPSHOTS_COMPARED = 3
# One more item is no trend.
FEWEST_NEW_ITEMS = 2
# A container's length must explain this share of the growth below it, or the holder is further in.
LENGTH_EXPLAINS = 0.3
# Items that at first weighed under this share of what they do now had native memory that no
# release had found yet, so their bytes cannot be compared.
COMPARABLE_WEIGHT = 0.2
# A holder that has stood still for this share of the time had a one-off jump.
STANDSTILL_SHARE = 0.6
# A container no larger than this many times its own table is a regrown array, which is always new.
ITEMS_IN_TABLES = 2
# A holder whose oldest sample is younger than this share of the time turns over, like a rollout.
OLDEST_IN_SPANS = 0.5
# A snapshot often catches a regrown array while its next copy, up to this size, has no owner yet.
NEXT_COPY_IN_SIZES = 1.5
# If a new holder has this many times a site's other gains, that site has only just begun to grow.
MOSTLY_NEW = 4
# A library fills small caches of its own as it warms up, so its container must gain this much.
LIBRARYS_RISE = 2 << 20
# One more root, such as a thread, is no trend.
FEWEST_NEW_ROOTS = 2
# Views that show more than a quarter of their bytes are an ordinary container, not the cause.
HIDDEN_BY_VIEWS = 0.75

# In a job that stanch attached to, a full buffer that turns over gains samples but no weight. A
# holder that gains less than this share of what its samples do is taken at its weight.
NET_SHARE = 0.5
# Many light objects are weighed together, so a gain under this share of them may be chance.
WEIGHING_ERROR = 0.05
# A holder that weighs under this share of its samples keeps native memory, which has no weight.
WEIGHED_SHARE_OF_SAMPLED = 0.75
