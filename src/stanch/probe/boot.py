"""Loads the probe from text. The sampler runs this file first, as a bare script."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PACKAGE = "_stanch_probe"


def boot(sources: dict[str, str], request: dict[str, Any], given: Any) -> None:
    """Import the probe and run it. `sources` are keyed by module name, such as `heap.walk`."""
    sys.settrace(None)
    sys.setprofile(None)
    machinery: Any = sys.modules["_frozen_importlib"]
    external: Any = sys.modules["_frozen_importlib_external"]
    texts = {f"{PACKAGE}.{name}": text for name, text in sources.items()}

    class Importer:
        def find_spec(self, name: str, *_: object) -> Any:
            if name.partition(".")[0] == PACKAGE:
                return machinery.ModuleSpec(name, self, is_package=f"{name}.__init__" in texts)

        def create_module(self, spec: object) -> None:
            return None

        def exec_module(self, module: Any) -> None:
            name = module.__name__
            text = texts[name if name in texts else f"{name}.__init__"]
            exec(compile(text, f"<{name}>", "exec"), vars(module))

    # The job's import hooks, and its files that shadow the standard library, stay out.
    hooks, path = sys.meta_path, sys.path
    builtin = [machinery.BuiltinImporter, machinery.FrozenImporter]
    sys.meta_path = [Importer(), *builtin, external.PathFinder]
    homes = (f"{sys.base_prefix}/lib", f"{sys.base_exec_prefix}/lib")
    standard = [str(p) for p in path if str(p).startswith(homes)]
    sys.path = [p for p in standard if "-packages" not in p] or path
    # The job may be in the middle of importing a module that the probe needs too. That module
    # lacks some of its names, and its lock may belong to a thread that the copy does not have.
    locks, machinery._module_locks = machinery._module_locks, {}
    specs = {name: getattr(sys.modules.get(name), "__spec__", None) for name in locks}
    unfinished = {
        name: sys.modules.pop(name)
        for name, spec in specs.items()
        if getattr(spec, "_initializing", False)
    }
    main: Any = __import__(f"{PACKAGE}.main").main
    sys.modules.update(unfinished)
    machinery._module_locks = locks
    sys.meta_path, sys.path = hooks, path
    main.examine(given, request)
