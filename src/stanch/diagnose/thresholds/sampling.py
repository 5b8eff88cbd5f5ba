"""Sets how far samples are trusted, and when a length or a process's size is a better measure."""

# The samples of a full buffer wander, so a rise must be this many standard errors.
RISE_IN_ERRORS = 4
# Fewer will do for a container that is getting longer, since its length does not wander.
CONTAINER_RISE_IN_ERRORS = 1.5

# With a standard error above this share of the whole, samples rise unevenly and would miss a leak.
COARSE = 0.08
# With an error above this share, samples are too few to say what makes the process grow.
TOO_COARSE = 1 / 3
# Coarse samples must rise by this many standard errors, or chance could do it.
COARSE_RISE_IN_ERRORS = 3
# Each half of the window must have this share of coarse samples' rise, or it is one jump.
COARSE_RISE_IN_EACH_HALF = 0.25
# Coarse samples may never fall by more than this share of their rise, or it is a saw-tooth.
COARSE_DEEPEST_FALL = 0.25
# Coarse samples must show this share of the process's growth, or that growth is another holder's.
COARSE_SHARE_OF_SIZE = 0.5

# Samples that exceed a container's weighed rate by this many errors see more than was weighed.
WEIGHED_MARGIN_IN_ERRORS = 2
# The process must show this share of a weighed rate, or the items may have been there before.
WEIGHED_SHARE_SEEN = 0.5
# A container's slowest pace must be this share of its fastest, or a burst would be extrapolated.
EVEN_PACE = 0.8
# Two paces of the object count that differ by under this share have the same cause.
LIKE_PACE = 0.4
