"""Decides whether a patch can be said to keep the results.

A patch is cleared only if it has one of the shapes in `shapes.py`, and every use of the value that
it touches, under every alias, is one that `rules.py` lists as harmless for that shape. All else is
a doubt. So a gap in the lists costs a claim, and cannot make a false one.

`mentions.py` finds all that can get at a variable, and `names.py` the values that it may get.
`origins.py` says what those are, and `following.py` goes from there to their uses.
`benchmarks/claims` tests the whole.
"""
