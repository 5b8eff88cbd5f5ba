"""Each module recognises one kind of growth. `order.py` says which is asked first.

Its `explain(case)` reads the case and yields claims. The modules that begin with an underscore
are shared by several.
"""
