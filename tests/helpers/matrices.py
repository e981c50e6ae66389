"""Arrowhead matrices written out in full, to compare with NumPy."""

import numpy as np


def to_dense(matrix):
    """Return (batch, parameters, parameters)."""
    matrix = matrix.expanded()
    if matrix.blocks is None:
        return matrix.dense
    border = matrix.blocks.unpad(matrix.border)
    rows, columns, values = matrix.blocks.entries(matrix.local)
    local = np.zeros((*border.shape[:2], border.shape[1]))
    local[:, rows, columns] = values
    return np.block([[matrix.dense, border.mT], [border, local]])
