"""Sets how a device's peaks and snapshot counts are read, and why the device ran out."""

# The sampler notes a new peak only when it is a sixty-fourth higher, so two this close are one.
SAME_HEIGHT = 0.95
# A step's peak stands for the present if it is no older than this. One is noted every 5 s.
FRESH_TOP_SECONDS = 60

# A counted holder must rise from each of this many snapshots to the next. Fewer could be warm-up.
COUNTED_SNAPSHOTS = 4

# Growth or another program with under this share of a card's demand did not bring the job down.
CAUSE_SHARE = 0.25
# Every allocator has some cache that it cannot use. From this share of its reserve, it is a cause.
FRAGMENTED_SHARE = 0.2
# With this share of the job's demand in the model and its optimizer, no batch is small enough.
MODEL_SHARE = 0.75
# Growth with no verdict yet must have risen over this many readings, or it is the first step.
READINGS_OF_A_RISE = 6
# A refusal that would leave this share of the card free comes from a cap, not from the card.
UNSEEN_CAP_SHARE = 0.25
