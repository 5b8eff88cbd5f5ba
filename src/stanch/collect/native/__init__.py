"""Unwinds and names the native stacks of allocation sites that grow.

The registers and raw stack bytes that the sampler captured enter, and `NativeStacks` events leave.
`elf.py`, which reads a process's libraries from its memory, also serves `collect/attach`.
"""
