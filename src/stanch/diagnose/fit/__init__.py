"""Step two: fits the whole life of one series, once.

Times and values enter, with their error. A `life.Life` leaves, with segments, a rate and its range,
and whether the growth has slowed or stopped. Nothing here knows what the series measures.
"""
