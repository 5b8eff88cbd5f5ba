"""Folds the paths that the walk found into a tree of holders, named as the user would write them.

A finished `HeapWalk` and the last snapshot's nodes enter. What leaves is the tree, its nodes that
have grown, the inventory and the libraries' counters, all with the job's data left out of the
names.
"""
