"""Holds the facts about particular libraries that measuring and judging need."""

# A framework's memory comes from native libraries with one of these in their names.
MARKS = {
    "tf.function": ("tensorflow", "_pywrap", "keras"),
    "tf.Graph": ("tensorflow", "_pywrap", "keras"),
    "jax.jit": ("jax", "xla"),
    "torch": ("torch", "libc10"),
}
# A function in this folder is one of the framework's own operations.
OPERATIONS = "/jax/_src/"
# This lists live objects by weak references, so it lengthens only when something else keeps them.
WEAK_TABLE = "torch.multiprocessing.reductions.shared_cache"
# These libraries grow a model in each pass of the loop that probe/inspectors/boosting.py names.
BOOSTERS, BOOSTING_LOOP = ("libxgboost", "lib_lightgbm"), "boosting round"
# Ray spills from 80% of its store on, so that a leak takes no more memory from about here.
RAY_SPILLS_AT = 0.75
