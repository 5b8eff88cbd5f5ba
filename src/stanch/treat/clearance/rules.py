"""What may be done with a value, for each way in which a patch touches it.

`following.py` names the operations. A function and a method of one name count as one.
"""

from typing import NamedTuple


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Rule(NamedTuple):
    danger: str  # of any other operation, as the end of a sentence about it
    ends: frozenset[str]  # these give the same with the patch, and give no alias
    aliases: frozenset[str] = frozenset()  # these may give the same object, or a view of it
    derives: frozenset[str] = frozenset()  # these give a new tensor, which has lost its graph too
    allows_numpy: bool = True


_SIZES = _words(".shape .dtype .device .ndim size dim numel len truth")
_NUMBERS = _words("item tolist float() int() math format compare argmax argmin isnan isfinite")
_MOVES = _words("to cpu float double contiguous asarray as_tensor from_numpy")
_VIEWS = _words("[] iterate reshape view ravel flatten squeeze unsqueeze detach numpy .data")
# The first give the same bits whatever the strides, and the second may round in another order.
_EXACT = _words(
    "+-*/ abs max min clip clamp clone copy astype stack cat concatenate vstack array tensor join"
)
_ROUNDED = _words("** sum mean std var norm median exp log sqrt square pow tanh sigmoid softmax")
_READS = (
    _SIZES | _NUMBERS | _EXACT | _ROUNDED | _words("@ repr log_value save backward .size .nbytes")
)

INSTANCE = Rule("may read or save the whole object", _words(". truth"))

# A tensor that has lost its graph. NumPy refuses one that has a graph, so it tells the two apart.
DETACHED = Rule(
    "may take a gradient of it, or show that it has none",
    _SIZES | _NUMBERS | _words("detach .data tensor log_value"),
    aliases=(_MOVES | _VIEWS) - _words("detach .data numpy"),
    derives=(_EXACT | _ROUNDED) - {"tensor"},
    allows_numpy=False,
)
# What is computed from one shares nothing with the job's own tensors, so it may be written.
DERIVED = DETACHED._replace(ends=DETACHED.ends | {"+="})
NUMBER = Rule("may tell a number from a tensor", _words("float() format"))

# The array behind a view that is copied, and the copy.
UNWRITTEN = Rule("may write to it", _READS, aliases=_MOVES | _VIEWS | {".T"})
STRIDED_COPY = Rule(
    "may write to it, or tell a copy from a view",
    _SIZES | _NUMBERS | _EXACT | {".size", "log_value"},
    aliases=_MOVES | _VIEWS - {"view", ".data"},
)
PACKED_COPY = STRIDED_COPY._replace(ends=STRIDED_COPY.ends | _ROUNDED)


def for_tensors(copy: Rule) -> Rule:
    """A clone has a graph of its own, or none. So what is computed from it must end in a number."""
    return copy._replace(ends=copy.ends & DETACHED.ends, derives=copy.ends & DETACHED.derives)


# An object that is let go sooner. Nothing may be tied to it, and its shape must stay.
LET_GO = Rule(
    "may tie something to it, or change it in a way that stanch cannot see",
    _READS | _VIEWS | _words("+= []= append extend keys values items get load_state_dict .T"),
    aliases=_MOVES | {"flatten", "ravel"},
)

# A sparse tensor that is written in place gets new storage, which its detached twin does not share.
LET_GO_UNWRITTEN = LET_GO._replace(ends=LET_GO.ends - {"+=", "[]="})

# A list whose old items are dropped. `shapes.py` checks how far back each of these goes.
WINDOW = Rule("may read its older items", _words("[] len truth append extend clear"))
