"""Recognises the kinds of growth, one in each module. `order.py` says which is asked first.

A `Case` enters each module's `explain(case)`, and claims on its growth leave, which `settle.py`
applies. The modules that begin with an underscore are shared by several causes.
"""
