# /// script
# requires-python = "==3.11.*"
# dependencies = ["numpy==2.4.6"]
# ///
"""Each board keeps its cells in an object array, and each cell refers to its board."""

import numpy as np
from pace import FIXED, ticks


class Cell:
    def __init__(self, board):
        self.board = board


class Board:
    def __init__(self):
        if FIXED:
            self.cells = [Cell(self) for _ in range(300)]
        else:
            self.cells = np.array([Cell(self) for _ in range(300)], dtype=object)


for _ in ticks(20):
    Board()
