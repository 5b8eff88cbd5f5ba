"""Reads and edits the user's source files as libcst trees, keeping their layout.

It takes file paths and a recipe's edits, or a unified diff from the user. It returns the patched
text of each file and a diff to show. Only apply.py writes to the user's files.
"""
