"""Takes the job's code and a patch's expressions, and returns a doubt or why the results hold.

A patch is cleared only if it has a shape in `shapes.py`, and `rules.py` lists every use of its
value, under every alias, as harmless. So a gap in the lists loses a claim, but makes no false one.
`mentions.py` finds all that can reach a variable, `names.py` the values that it may get,
`origins.py` their kinds, and `following.py` their uses. `benchmarks/claims` tests the whole.
"""
