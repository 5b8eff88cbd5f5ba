"""Step three: gives each growth its verdict, from the one table in `table.py`.

A measured and fitted growth enters. `course.py` says how it has gone of late, and `limit.py` what
is known of a ceiling on it. Rulings leave, with their final rates. `doubt.py` then says whether a
job with no leak can be called healthy yet.
"""
