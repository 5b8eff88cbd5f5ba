"""A recording in the formats of other tools. Each module has one format."""
