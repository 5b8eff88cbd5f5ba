"""Sets which processes get a snapshot. A needless one costs page faults, and a late one time."""

from stanch.diagnose.thresholds.trends import FLOOR, TrendCriteria
from stanch.units import KB, MB

# A site needs far less than a leak does, so that three snapshots exist by the time of a verdict.
OF_SITE = TrendCriteria(seconds=6, slices=3, rise=100 * KB, rate=FLOOR / 2, share_of_age=0.02)
# A process's size must rise by more than a site, since it moves in larger lumps.
OF_SIZE = TrendCriteria(seconds=6, slices=3, rise=400 * KB, share_of_age=0.02)
# Threads and descriptors are counted too, since they can leak with hardly any memory.
OF_COUNTS = TrendCriteria(seconds=6, slices=3, rise=3, rate=0, share_of_age=0.02)
# A site that has risen by fewer standard errors may only have been lucky.
RISE_IN_ERRORS = 2
# Imports earn no snapshot, but a job that never stops importing must get one after this long.
PATIENCE_WITH_IMPORTS = 120
# Caches fill by less than this for a while after a loop begins.
SLIGHT = 1.5 * MB
# Growth of less than SLIGHT must go on for this long.
PATIENCE_WITH_SLIGHT = 20
# A process that moves by under this share of its samples' rise may not be growing at all.
SIZE_FOLLOWS = 1 / 3
