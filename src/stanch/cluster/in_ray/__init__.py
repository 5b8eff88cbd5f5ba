"""Source that the doctor hands to the job's interpreter. It never imports it."""
