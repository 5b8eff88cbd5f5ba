"""Walks the copy's heap, to find the object that owns each sample.

The samples, the threads' frames and the sampler's C functions enter. A finished `HeapWalk` leaves,
with each sample's owner, the path from a root to that owner, and what the inspectors saw on the
way.
"""
