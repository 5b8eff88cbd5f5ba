"""Sets when threads, processes, descriptors and shared pages count as growing."""

from dataclasses import replace

from stanch.diagnose.thresholds import trends

# A loader or a logger starts a few more threads or files than it ends for a while.
OF_COUNTS = trends.TrendCriteria(rise=8, rate=0)
# Pools that add this share of the new threads are on their way to max_workers, which is no leak.
POOL_SHARE = 0.5
# This many new processes or segments bring descriptors with them, and are the better answer.
FEWEST_WITH_DESCRIPTORS = 4

# Segments that gain this share of the growth in capacity are multiplying, not being filled.
NEW_SEGMENTS_SHARE = 0.5
# If no process maps this share of the shared memory, no container can be its holder.
UNMAPPED_SHARE = 0.5
# Ray's store has a known capacity, so like any buffer it must not wait as long as a leak.
OF_OBJECT_STORE = replace(trends.OF_SHARES, seconds=12)
# The number of ObjectRefs for tasks in flight varies by a few.
FEWEST_NEW_REFERENCES = 8
# Ray spills from 80% of its store on, so that a leak takes no more memory from about here.
SPILLS_AT = 0.75

# Every new worker copies some pages. Copying that has slowed below this share is nearly done.
COPYING_GOES_ON = 0.4
# A shorter collection has too few reference counts to be why pages are copied.
FEWEST_SHARED_ITEMS = 1000
