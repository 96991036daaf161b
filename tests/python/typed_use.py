"""For mypy alone: results keep their input's type, and each mistake below is one that it finds."""

import numpy as np
from numpy.typing import NDArray

import aicf


def use(x: NDArray[np.float32]) -> NDArray[np.float32]:
    aicf.add(x, 1)  # type: ignore[arg-type]
    aicf.gemm(x, x, activation="gleu")  # type: ignore[arg-type]
    aicf.relu(x).no_such_attribute()  # type: ignore[attr-defined]
    aicf.run("relu", [1.0])  # type: ignore[arg-type]
    return aicf.gemm(x, x.T, bias=x[0], activation="gelu")
