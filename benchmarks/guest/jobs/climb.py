"""Keep MEGABYTES of files in the active page cache, then grow too fast for any verdict."""

import sys
import time
from pathlib import Path

sys.stdin.read()  # until the recording has begun
left = int(sys.argv[1]) * 2**20
for path in Path("/usr/lib").rglob("*.so*") if left else ():
    if left > 0 and not path.is_symlink() and 2**20 < path.stat().st_size < 2**25:
        left -= min(len(path.read_bytes()) for _ in range(3))
rows = []
while True:
    rows.append(b"x" * 2**20)  # allocates
    time.sleep(0.05)
