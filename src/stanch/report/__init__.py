"""Shows a diagnosis."""
