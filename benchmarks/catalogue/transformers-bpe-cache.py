# /// script
# requires-python = "==3.11.*"
# dependencies = ["transformers==4.57.6"]
# ///
"""GPT-2's tokenizer in Python reads text that is full of new words."""

import json
import random
import string
import tempfile
from pathlib import Path

from pace import FIXED, ticks
from transformers import GPT2Tokenizer

with tempfile.TemporaryDirectory() as folder:
    vocabulary, merges = Path(folder, "vocab.json"), Path(folder, "merges.txt")
    vocabulary.write_text(json.dumps({c: n for n, c in enumerate(string.ascii_lowercase)}))
    merges.write_text("#version: 0.2\n")
    tokenizer = GPT2Tokenizer(str(vocabulary), str(merges))

for _ in ticks(20):
    words = ("".join(random.choices(string.ascii_lowercase, k=30)) for _ in range(80))
    tokenizer.tokenize(" ".join(words))
    if FIXED:
        tokenizer.cache.clear()
