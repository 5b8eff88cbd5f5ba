"""Works out what grows in a job, why, and when the job will run out of memory.

A recording enters, and a `model.Diagnosis` leaves, with the verdict, findings, forecast, peak and
death. It is a pure function: `diagnosis.diagnose` takes one file, and `machines.diagnose_job` all
the files of a job. This folder also makes the series for charts, and picks processes for snapshots.
"""
