"""Parses a whole annotation file, to count its boxes."""

import json
import time

record = json.dumps({"image": "000017.jpg", "box": [1.5, 2.5, 30.5, 40.5], "label": "bicycle"})
text = "[" + ",".join([record] * 800_000) + "]"
time.sleep(2.5)
boxes = len(json.loads(text))
time.sleep(2)
