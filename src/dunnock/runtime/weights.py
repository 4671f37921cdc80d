"""int8 weight quantization. The scale of each row of `NAME` is in `NAME.scales`.

The optional array `NAME.columns` holds an additional scale for each column.
"""

import numpy as np

from dunnock.core.arrays import Array, Arrays, Floats


def get_scales_name(name: str) -> str:
    return f"{name}.scales"


def get_column_scales_name(name: str) -> str:
    return f"{name}.columns"


def quantize(
    name: str, matrix: Floats, *, for_matmul: bool = False, column_scales: Floats | None = None
) -> Arrays:
    """Quantize `matrix` to int8 with a symmetric scale per row."""
    if column_scales is not None:
        return quantize(name, matrix / column_scales, for_matmul=for_matmul) | {
            get_column_scales_name(name): column_scales
        }
    # CPUs without VNNI sum two 8-bit products in int16, where 2 * 255 * 64 still fits.
    limit = 64 if for_matmul else 127
    scales = np.maximum(matrix.max(axis=1), -matrix.min(axis=1)) / np.float32(limit)
    scaled = matrix / np.where(scales > 0, scales, 1)[:, None]
    return {name: np.rint(scaled, out=scaled).astype(np.int8), get_scales_name(name): scales}


def get_rows_and_scales(arrays: Arrays, name: str) -> tuple[Array, Floats]:
    """Return the stored matrix `name`, int8 or float32, and its row scales."""
    if get_scales_name(name) in arrays:
        return arrays[name], arrays[get_scales_name(name)]
    return arrays[name], np.ones(len(arrays[name]), np.float32)


def dequantize(arrays: Arrays, name: str) -> Floats:
    rows, scales = get_rows_and_scales(arrays, name)
    matrix = np.multiply(rows, scales[:, None], dtype=np.float32)
    return (
        matrix * arrays[get_column_scales_name(name)]
        if get_column_scales_name(name) in arrays
        else matrix
    )
