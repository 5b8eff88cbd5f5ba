"""How far samples are trusted, and when a container's length or the process's size knows better."""

# The samples of a full buffer wander, so a rise must be this many standard errors.
RISE_IN_ERRORS = 4
# Fewer will do for a container that is getting longer, since its length does not wander.
CONTAINER_RISE_IN_ERRORS = 1.5

# With a standard error above this share of the whole, samples rise in fits and would miss a leak.
COARSE = 0.08
# Above this share, they are too few to say whose the process's growth is.
TOO_COARSE = 1 / 3
# Coarse samples must rise by this many standard errors, or chance could do it.
COARSE_RISE_IN_ERRORS = 3
# Each half of the window must have this share of their rise, or it is one step.
COARSE_RISE_IN_EACH_HALF = 0.25
# They may never fall by more than this share of it, or it is a saw-tooth.
COARSE_DEEPEST_FALL = 0.25
# They must be this share of the process's growth, or that growth is another holder's.
COARSE_SHARE_OF_SIZE = 0.5

# Samples that exceed a container's weighed rate by this many errors see more than was weighed.
WEIGHED_MARGIN_IN_ERRORS = 2
# The process must show this share of a weighed rate, or the items may have been there before.
WEIGHED_SHARE_SEEN = 0.5
# A container's slowest pace must be this share of its fastest, or a burst would be extrapolated.
EVEN_PACE = 0.8
# A count of objects whose pace differs by under this share rose for the same reason.
LIKE_PACE = 0.4
