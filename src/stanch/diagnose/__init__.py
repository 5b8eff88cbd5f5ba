"""A pure function from a recording to a diagnosis: see `diagnosis.diagnose`."""
