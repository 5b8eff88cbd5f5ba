"""Has the kernel refuse one call of a snapshot, as a sandbox would, then runs a command."""

import ctypes
import os
import struct
import sys

LOAD, IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, EPERM, KILL = 0x7FFF0000, 0x00050001, 0x80000000
# A call, its first argument, and the answer.
RULES = {"clone": (56, 0, EPERM), "seccomp": (157, 22, EPERM), "clone kills": (56, 0x4100, KILL)}

call, argument, answer = RULES[sys.argv[1]]
program = [
    *((LOAD, 0, 0, 0), (IF_EQUAL, 0, 3, call)),
    *((LOAD, 0, 0, 16), (IF_EQUAL, 0, 1, argument)),
    *((RETURN, 0, 0, answer), (RETURN, 0, 0, ALLOW)),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0
assert prctl(22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0) == 0
os.execvp(sys.argv[2], sys.argv[2:])
