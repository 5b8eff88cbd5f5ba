"""Native stacks for the samples that grow: captured by the sampler, unwound and named here."""
