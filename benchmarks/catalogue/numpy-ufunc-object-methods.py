# /// script
# requires-python = "==3.7.*"
# dependencies = ["numpy==1.17.4"]
# ///
"""A ufunc is applied to an object that brings its own method."""

import numpy as np
from pace import FIXED, ticks


class Operator:
    def __init__(self):
        self.values = np.ones(2048, complex)

    def conjugate(self):
        return Operator()


for _ in ticks(20):
    adjoint = Operator().conjugate() if FIXED else np.conjugate(Operator())
