"""What the doctor saw, on disk. docs/recording-format.md describes the file."""

MAGIC = b"\x89stanch\n"
SUFFIX = ".stanch"
DRAFT_SUFFIX = ".stanch-new"  # while a file is being written anew
