"""Adds the sampler to the runtime environment that `ray.init` is about to use.

sampler/hooks/ray_hook.c runs this file in the driver, with `__file__` set. If it raises, the
environment stays as it was.
"""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Any

_HOOK_VARIABLE = "RAY_RUNTIME_ENV_HOOK"
_STAND_ALONE_FIELDS = ("container", "image_uri")  # Ray allows no py_modules beside these.


def _arguments_of_init() -> dict[str, Any]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == "init" and frame.f_globals["__name__"].startswith("ray."):
            return dict(frame.f_locals)
        frame = frame.f_back
    raise LookupError("this Ray calls its hook in a way that is not known")


def add_sampler(runtime_env: dict[str, Any] | None) -> dict[str, Any] | None:
    arguments = _arguments_of_init()
    if arguments["address"] == "local":
        return runtime_env  # A local cluster's workers will be the job's own children.
    # What the hook returns replaces the environment of a JobConfig.
    changed = dict(runtime_env or getattr(arguments["job_config"], "runtime_env", None) or {})
    if any(changed.get(field) for field in _STAND_ALONE_FIELDS):
        return runtime_env
    package = os.path.join(os.path.dirname(os.path.dirname(__file__)), "sitecustomize")
    changed["py_modules"] = [package, *(changed.get("py_modules") or [])]
    variables = changed.get("env_vars") or {}
    if variables.get(_HOOK_VARIABLE, "").startswith("_stanch_ray."):  # The job copied os.environ.
        changed["env_vars"] = {k: v for k, v in variables.items() if k != _HOOK_VARIABLE}
    return changed
