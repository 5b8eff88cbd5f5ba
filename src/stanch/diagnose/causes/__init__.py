"""One module a cause. To add a cause, add a file here with these two names:

ORDER     when it runs: specific causes come before general ones
explain   claims the growth that it recognises, and reports a finding for it
"""

import importlib
import pkgutil
from functools import cache
from typing import Protocol, cast

from stanch.diagnose.case import Case


class Cause(Protocol):
    ORDER: int

    def explain(self, case: Case) -> None: ...


@cache
def all_causes() -> list[Cause]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    modules = [importlib.import_module(f"{__name__}.{n}") for n in names if n[0] != "_"]
    return sorted(cast(list[Cause], modules), key=lambda cause: cause.ORDER)
