"""`stanch fix`: writes patches for a leak, tries each, and judges it."""
