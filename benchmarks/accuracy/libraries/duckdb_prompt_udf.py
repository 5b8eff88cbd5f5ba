"""Builds prompts with a Python function in SQL and packs them by length (DuckDB 1.4.3)."""

import argparse
import collections
import time

import duckdb
import numpy as np

EXAMPLES = "".join(f"Question: what is {n} plus {n + 3}?\nAnswer: {2 * n + 3}\n\n" for n in range(40))


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    print("training started", flush=True)
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1
    print("training finished", flush=True)


def few_shot(question):
    return f"{EXAMPLES}Question: {question}\nAnswer:"  # CULPRIT


class Questions:
    def __init__(self, fixed):
        self.db = duckdb.connect(config={"threads": 1})
        self.db.execute(
            "CREATE TABLE questions AS SELECT range % 50 AS shard,"
            " 'what is ' || range || ' plus ' || range * 7 % 991 || '?' AS text FROM range(3000)"
        )
        self.db.create_function("few_shot", few_shot, ["VARCHAR"], "VARCHAR")
        self.fixed = fixed

    def prompts(self, shard):
        if self.fixed:
            rows = self.db.execute("SELECT text FROM questions WHERE shard = ?", [shard]).fetchall()
            return [few_shot(text) for (text,) in rows]
        rows = self.db.execute("SELECT few_shot(text) FROM questions WHERE shard = ?", [shard]).fetchall()  # CULPRIT
        return [prompt for (prompt,) in rows]


def pack(prompts):
    batch = np.zeros((len(prompts), max(map(len, prompts))), np.uint8)
    for row, prompt in zip(batch, prompts):
        row[: len(prompt)] = np.frombuffer(prompt.encode(), np.uint8)
    return batch


def main(seconds, fixed):
    questions = Questions(fixed)
    padding = collections.deque(maxlen=50)
    for step in ticks(seconds, 6):
        batch = pack(questions.prompts(step % 50))
        padding.append((batch == 0).mean())
    print(f"padding {np.mean(padding):.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))
