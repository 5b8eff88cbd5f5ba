"""The expert's breadth-first search meets a hard puzzle, and fills `ulimit -v`."""

import argparse
import random
import resource
import time
from collections import deque


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def moves(board):
    gap = board.index(0)
    for other in (gap - 4, gap + 4, gap - 1, gap + 1):
        if 0 <= other < 16 and (other // 4 == gap // 4 or other % 4 == gap % 4):
            tiles = list(board)
            tiles[gap], tiles[other] = tiles[other], 0
            yield tuple(tiles)  # CULPRIT


def solve(start, goal):
    seen, frontier = {start}, deque([(start, [])])
    while frontier:
        board, path = frontier.popleft()
        if board == goal:
            return path
        for following in moves(board):  # CULPRIT
            if following not in seen:
                seen.add(following)  # CULPRIT
                frontier.append((following, path + [following]))  # CULPRIT


def scrambled(rng, board, depth):
    for _ in range(depth):
        board = rng.choice(list(moves(board)))
    return board


def main(seconds):
    resource.setrlimit(resource.RLIMIT_AS, (500 << 20, 500 << 20))
    rng, goal = random.Random(0), tuple(range(16))
    for _ in ticks(seconds, 20):
        solve(scrambled(rng, goal, 6), goal)
    solve(scrambled(random.Random(1), goal, 2000), goal)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    main(parser.parse_args().seconds)
