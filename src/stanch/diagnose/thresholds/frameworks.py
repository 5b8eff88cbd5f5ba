"""When a framework's own counts show a leak."""

from stanch.units import KB

# A few new traces or operations come with any new phase, such as the first evaluation.
SMALLEST_GAIN = 4
# A handful of shapes is a healthy design.
FEWEST_TRACES = 10
# JAX compiles each of its own operations once for the shape of every layer of a model.
FEWEST_TRACES_OF_AN_OPERATION = 64
# An autograd graph varies by fewer nodes from step to step.
FEWEST_NEW_GRAPH_NODES = 20
# Only the lines of this many largest sites count as the framework's, so as to take no bystander.
SITES_OF_A_FRAMEWORK = 3
# A compiler's rate is measured over at least this long, though tracing keeps importing.
SHORTEST_RATE_SECONDS = 20
# A process that grows by under this share of the samples is reusing free space, and tells less.
LEAST_SIZE_IN_SAMPLED = 0.5

# Beyond this, Ray's records cannot be all of gcs_server's growth. See docs/clusters.md.
MOST_BYTES_A_TASK = 8 * KB
# That growth is counted from this share of its readings on, to leave out its start-up.
GCS_START_UP_SHARE = 1 / 20

# Growth that is much older than the training under way was left by earlier ones, and is no model.
ONE_TRAINING_SHARE = 0.6
