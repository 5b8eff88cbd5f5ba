"""Runs a Ray cluster outside stanch. Each line of input is a command; each gets one answer."""

import asyncio
import json
import os
import sys

import ray
from ray.cluster_utils import Cluster

cluster, nodes = Cluster(), {}


def add(name, threshold):
    os.environ["RAY_memory_usage_threshold"] = str(threshold)  # noqa: SIM112
    nodes[name] = cluster.add_node(
        num_cpus=1,
        resources={name: 1},
        node_ip_address="127.0.0.1",
        object_store_memory=80 * 2**20,
        include_dashboard=False,
    )
    return nodes[name].node_id


def remove(name):
    cluster.remove_node(nodes[name], allow_graceful=False)


def submit(entrypoint, runtime_env):
    """What `ray job submit` has the dashboard's server do."""
    from ray.dashboard.modules.job.job_manager import JobManager

    async def run():
        manager = JobManager(ray._private.worker.global_worker.gcs_client, os.getcwd())
        job = await manager.submit_job(entrypoint=entrypoint, runtime_env=runtime_env)
        while not (await manager.get_job_status(job)).is_terminal():
            await asyncio.sleep(1)
        return await manager.get_job_status(job), manager.get_job_logs(job)

    ray.init(cluster.address, log_to_driver=False)
    return asyncio.run(run())


def address():
    return cluster.address


answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(json.dumps(globals()[name](*arguments)), file=answers, flush=True)
