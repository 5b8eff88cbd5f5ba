"""Holds what the probe knows of each library, one file each. To add one, write it and list it here.

An object or a frame of the job enters. What leaves is what only its library can tell: the memory
that it hides from the collector, its role, its counts and its limits. interface.py has the
questions.
"""

from __future__ import annotations

from . import (
    arrow,
    boosting,
    cupy,
    greenlet,
    gymnasium,
    ipython,
    jax,
    keras,
    lightning,
    matplotlib,
    numpy,
    polars,
    ray,
    stable_baselines3,
    stdlib,
    tensorflow,
    torch,
    transformers,
)
from .interface import Inspector

INSPECTORS: tuple[Inspector, ...] = (
    numpy.Arrays(),
    torch.Tensors(),
    torch.Optimizers(),
    torch.DataSets(),
    keras.Variables(),
    keras.Optimizers(),
    keras.Fitting(),
    lightning.Trainers(),
    boosting.Rounds(),
    transformers.Trainers(),
    transformers.DataSets(),
    tensorflow.Variables(),
    tensorflow.Tensors(),
    tensorflow.Functions(),
    tensorflow.Graphs(),
    jax.Functions(),
    jax.Backends(),
    jax.Arrays(),
    jax.OptimizerStates(),
    cupy.Arrays(),
    arrow.Columns(),
    polars.Frames(),
    ipython.Shells(),
    matplotlib.Renderers(),
    stdlib.ThreadPools(),
    stdlib.TextBuffers(),
    greenlet.Greenlets(),
    gymnasium.TimeLimits(),
    stable_baselines3.Algorithms(),
    stable_baselines3.ReplayBuffers(),
    ray.Actors(),
    ray.ObjectRefs(),
    ray.ReplayBuffers(),
    ray.Episodes(),
)
_NONE = Inspector()
_by_type: dict[int, Inspector] = {}


def inspector_for(kind: type) -> Inspector:
    """Return the type's inspector. A type that no inspector knows gets one that finds nothing."""
    if id(kind) not in _by_type:  # `descends_from` keeps the type, so its id is not used again.
        _by_type[id(kind)] = next((each for each in INSPECTORS if each.knows(kind)), _NONE)
    return _by_type[id(kind)]
