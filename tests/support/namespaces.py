"""Prefixes that run a command in namespaces of its own."""

# Ray probes outside addresses, so it gets only loopback. The pid namespace ends its daemons.
OWN_NETWORK = ["unshare", "-rnpf", "--mount-proc", "--kill-child"]
OWN_NETWORK += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]


def after(commands):
    """Return a prefix that first runs these shell commands, in a mount namespace of its own."""
    return ["unshare", "-rm", "sh", "-c", f'{commands} && exec "$@"', "sh"]


def on_host(name):
    return ["unshare", "-ru", "sh", "-c", f'hostname {name} && exec "$@"', "sh"]


def as_init(host="pod", termination_log=None):
    """Return a prefix to run as a container's PID 1, with that file as /dev/termination-log."""
    steps = [f"hostname {host}"]
    if termination_log:
        steps += ["mkdir -p dev", "mount -t tmpfs none dev", "mkdir dev/shm"]
        files = {"null": "/dev/null", "urandom": "/dev/urandom", "termination-log": termination_log}
        steps += [f"touch dev/{n} && mount --bind {path} dev/{n}" for n, path in files.items()]
        steps.append("mount --rbind dev /dev")
    script = " && ".join([*steps, 'exec "$@"'])
    return ["unshare", "-rupf", "--mount-proc", "--kill-child", "sh", "-c", script, "sh"]
