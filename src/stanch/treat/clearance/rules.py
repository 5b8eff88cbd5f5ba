"""Lists what may be done with a value, for each way in which a patch touches it.

`operations.py` names the operations. A function and a method of one name count as one.
"""

from typing import NamedTuple


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Rule(NamedTuple):
    danger: str  # This ends the sentence that reports any operation not listed below.
    ends: frozenset[str]  # These give the same result with the patch, and give no alias.
    aliases: frozenset[str] = frozenset()  # These may give the same object, or a view of it.
    derives: frozenset[str] = frozenset()  # These give a new tensor, which has no graph either.
    allows_numpy: bool = True


_SIZES = _words(".shape .dtype .device .ndim size dim numel len truth")
_NUMBERS = _words("item tolist float() int() math format compare argmax argmin isnan isfinite")
_MOVES = _words("to cpu float double contiguous asarray as_tensor from_numpy")
_VIEWS = _words("[] iterate reshape view ravel flatten squeeze unsqueeze detach numpy .data")
# _EXACT gives the same bits whatever the strides, and _ROUNDED may round in another order.
_EXACT = _words(
    "+-*/ abs max min clip clamp clone copy astype stack cat concatenate vstack array tensor join"
)
_ROUNDED = _words("** sum mean std var norm median exp log sqrt square pow tanh sigmoid softmax")
_READS = (
    _SIZES | _NUMBERS | _EXACT | _ROUNDED | _words("@ repr log_value save backward .size .nbytes")
)

INSTANCE = Rule("may read or save the whole object", _words(". truth"))

# This is for a detached tensor. NumPy refuses a tensor with a graph, so it can tell the two apart.
DETACHED = Rule(
    "may take a gradient of it, or show that it has none",
    _SIZES | _NUMBERS | _words("detach .data tensor log_value"),
    aliases=(_MOVES | _VIEWS) - _words("detach .data numpy"),
    derives=(_EXACT | _ROUNDED) - {"tensor"},
    allows_numpy=False,
)
# What is computed from a detached tensor shares no memory with the job's, so it may be written.
DERIVED = DETACHED._replace(ends=DETACHED.ends | {"+="})
NUMBER = Rule("may tell a number from a tensor", _words("float() format"))

# These are for the array behind a view that is copied, and for the copy.
UNWRITTEN = Rule("may write to it", _READS, aliases=_MOVES | _VIEWS | {".T"})
STRIDED_COPY = Rule(
    "may write to it, or tell a copy from a view",
    _SIZES | _NUMBERS | _EXACT | {".size", "log_value"},
    aliases=_MOVES | _VIEWS - {"view", ".data"},
)
PACKED_COPY = STRIDED_COPY._replace(ends=STRIDED_COPY.ends | _ROUNDED)


def for_tensors(copy: Rule) -> Rule:
    """Adapt a copy's rule to a clone, whose graph differs, so that uses must end in a number."""
    return copy._replace(ends=copy.ends & DETACHED.ends, derives=copy.ends & DETACHED.derives)


# This is for an object that is freed sooner. Nothing may be tied to it, and its shape must stay.
LET_GO = Rule(
    "may tie something to it, or change it in a way that stanch cannot see",
    _READS | _VIEWS | _words("+= []= append extend keys values items get load_state_dict .T"),
    aliases=_MOVES | {"flatten", "ravel"},
)

# A sparse tensor that is written in place gets new storage, which its detached twin does not share.
LET_GO_UNWRITTEN = LET_GO._replace(ends=LET_GO.ends - {"+=", "[]="})

# This is for a list whose old items are dropped. `shapes.py` checks how far back each read goes.
WINDOW = Rule("may read its older items", _words("[] len truth append extend clear"))
