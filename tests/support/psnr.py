"""How close two pictures are, in decibels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def psnr(ours: NDArray[Any], reference: NDArray[Any]) -> float:
    error = np.mean(np.square(ours.astype(np.float32) - reference))
    return 10 * math.log10(255**2 / error) if error else math.inf
