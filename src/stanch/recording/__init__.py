"""The recording: what the doctor saw of a job, in memory and on disk.

Events (events.py) enter through `Writer`, which appends them to a file and thins the old ones.
`Recording` objects leave, from the writer or from reader.py, and are all that the diagnosis reads.
docs/recording-format.md describes the file.
"""

MAGIC = b"\x89stanch\n"
SUFFIX = ".stanch"
DRAFT_SUFFIX = ".stanch-new"  # A file has this suffix while it is being rewritten.
