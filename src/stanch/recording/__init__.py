"""What the doctor saw, on disk. docs/recording-format.md describes the file."""
