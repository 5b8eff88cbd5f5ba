"""Watches a running job: collects, records, asks for snapshots and raises alarms."""
