"""Brings the sampler into processes that are already running, for `stanch attach`."""
