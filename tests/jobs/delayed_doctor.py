"""`stanch`, as on a machine so busy that it waits for a core after each reading."""

import time

from stanch.__main__ import main
from stanch.collect.between import Between

follow = Between.follow


def follow_late(*arguments):
    time.sleep(1)
    follow(*arguments)


Between.follow = follow_late
main()
