"""Sets when a framework's own counts show a leak."""

from stanch.units import KB

# A few new traces or operations come with any new phase, such as the first evaluation.
SMALLEST_GAIN = 4
# A handful of shapes is a healthy design.
FEWEST_TRACES = 10
# JAX compiles each of its own operations once for the shape of every layer of a model.
FEWEST_TRACES_OF_AN_OPERATION = 64
# An autograd graph varies by fewer nodes from step to step.
FEWEST_NEW_GRAPH_NODES = 20
# Only the lines of this many largest sites count as the framework's, to leave out unrelated ones.
SITES_OF_A_FRAMEWORK = 3
# A compiler's rate is measured over at least this long, though tracing keeps importing.
SHORTEST_RATE_SECONDS = 20
# A process that grows by under this share of its samples reuses free space, so the samples count.
LEAST_SIZE_IN_SAMPLED = 0.5

# Growth of gcs_server beyond this much a task cannot all be Ray's records. See docs/clusters.md.
MOST_BYTES_A_TASK = 8 * KB
# The growth of gcs_server counts from this share of its readings on, to leave out its start-up.
GCS_START_UP_SHARE = 1 / 20

# If the current training covers under this share of a trend, earlier ones left that growth behind.
ONE_TRAINING_SHARE = 0.6
