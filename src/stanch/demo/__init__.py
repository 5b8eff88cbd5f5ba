"""The job that `stanch demo` diagnoses."""
