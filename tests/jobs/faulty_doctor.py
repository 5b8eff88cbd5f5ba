"""`stanch`, with a fault put into it. The first argument says where."""

import os
import sys

from stanch.__main__ import main
from stanch.collect import tree
from stanch.diagnose.causes import held
from stanch.diagnose.measure import timeline


def failing_until_mended(function):
    def failing(*arguments):
        return function(*arguments) if os.path.exists("mended") else 1 / 0

    return failing


where = sys.argv.pop(1)
if where == "in-one-cause":
    held.of_holder = failing_until_mended(held.of_holder)
elif where == "in-the-loop":
    read = tree.ProcessTree.read
    tree.ProcessTree.read = lambda *rest: 1 / 0 if os.path.exists("broken") else read(*rest)
else:
    timeline.Timeline.__init__ = failing_until_mended(timeline.Timeline.__init__)
main()
