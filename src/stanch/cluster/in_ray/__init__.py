"""Code that runs in the job's interpreter, beside Ray. The doctor never imports it.

The doctor's `Host` calls enter `bridge.py`, which relays them to `agent.py` on each node, and their
results leave. `hook.py` takes the job's runtime environment and returns it with the sampler added.
"""
