"""Sets how peaks, deaths, and growth that is too fast to wait for a verdict are judged."""

from stanch.units import MB

# The usual level is sought this far to either side of a peak. A long evaluation must fit within.
USUAL_SECONDS = 60
# At the end of a run there is no other side, and a longer look back would take a leak for a spike.
USUAL_SECONDS_AT_THE_END = 5
# A smaller rise above the usual is the noise of any loop.
LEAST_SPIKE = 16 * MB
# Two peaks are one spike unless memory fell by this share of it in between, or this long passed.
FALL_BETWEEN_SPIKES, SAME_SPIKE_SECONDS = 0.5, 2
# A spike that has stayed away for this many of its periods belonged to an earlier stage.
MISSED_PERIODS = 3
# Sampling alone makes two heights of a spike differ by this ratio. Beyond it, the spike grows.
GROWING_SPIKE = 1.15
# A checkpoint may make several copies of what leaks, but not without end.
MOST_COPIES = 4
# A line or a holder with under this share of the job is not worth naming.
SMALLEST_LINE_SHARE = 0.01
# More lines than this would hide the one that matters.
MOST_LINES = 5
# A sample whose standard error is above this share of it may stand for a single small block.
NOISY = 0.5

# A kill that the kernel did not count is put down to memory from this share of the limit.
# earlyoom acts at nine tenths.
NEAR_THE_LIMIT = 0.9
# The killed process must also have this share of the largest, since killers choose large ones.
VICTIM_SHARE = 0.5
# A block may be written at up to this many times its first pace, since a wait may have slowed that.
WRITING_PACES = 4
# A job that was killed along with stanch is taken to have outlived its last reading by this long.
UNSEEN_SECONDS = 0.3
# A limit that the job stood over for this long is enforced by nobody. Slurm looks every 30 s.
OUTLIVED_SECONDS = 120
# An error must end the job within this time to be its cause. Frameworks take seconds to exit.
DYING_SECONDS = 15
# A small allocation fails unseen, so a failure this near a process's own limit is put down to it.
AT_ITS_OWN_LIMIT = 0.98
# /dev/shm is full when less than this share is left.
FULL_SHARE = 0.02
# What rose within this time before a death was allocating, and another death then is the same.
LAST_SECONDS = 30
# A pause above this share of the final size is part of the last rise, not the time before it.
BEFORE_THE_RISE = 0.75
# A rise or a request under this share of what was held is no spike, and no cause of a death.
LEAST_CAUSE_SHARE = 0.1

# A warning is given for a death that is due within this time.
WARNING_SECONDS = 120
# With less than this time left, there may be no later reading at which to warn of a death.
LAST_CHANCE_SECONDS = 0.4
# A climb must have lasted this long.
SHORTEST_CLIMB = 1.4
# A climb of which imports made this share will end with the imports.
IMPORTED_SHARE = 0.2

# A list of holders is for large jobs. One below this size, imports aside, is not worth a snapshot.
LARGE_JOB = 200 * MB
# A longer list of holders would not be read.
MOST_HOLDERS = 10
# One path names a kind of memory, such as weights, if it holds this share of it.
NAMING_SHARE = 0.8

# A loop that has moved by fewer passes gives too rough a pace, unless an inner loop refines it.
FEWEST_PASSES, FEWEST_PASSES_ALONE = 10, 2
# A job that fits leaves this share of the limit free.
SHARE_KEPT_FREE = 0.05
