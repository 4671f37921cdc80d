"""Fixed-precision JSON number formatting, several times faster than shortest-form output."""

import numpy as np

from dunnock.core.arrays import Array
from dunnock.core.jit import kernel

DECIMAL_DIGITS = 7
MAX_MAGNITUDE = 1e8
_SCALE = 10**DECIMAL_DIGITS
_DIGIT_TABLE = (
    np.array([b"%04d" % number for number in range(10_000)]).view(np.uint32).astype(np.uint64)
)
"""The four ASCII digits of each number below 10,000, in memory order."""
_TRAILING_ZERO_COUNTS = np.array(
    [4, *(4 - len(f"{number:04}".rstrip("0")) for number in range(1, 10_000))], np.uint8
)
"""The number of trailing zeros in each entry of `_DIGIT_TABLE`."""
_COMMA, _MINUS, _ZERO, _POINT, _OPEN, _CLOSE, _END = b",-0.[]\n"


def format_decimals(numbers: Array) -> list[bytes]:
    """Format each number, or each row as a JSON list, with up to `DECIMAL_DIGITS` decimals.

    Every absolute value must be below `MAX_MAGNITUDE`.
    """
    rows = numbers.reshape(len(numbers), -1)
    buffer = np.empty(rows.size * 18 + len(rows) * 3 + 8, np.uint8)
    # An unaligned uint64 view: `words[i]` covers `buffer[i : i + 8]`.
    words = np.ndarray(len(buffer) - 7, np.uint64, buffer, strides=(1,))
    return (
        buffer[: _write_decimals(rows, numbers.ndim == 2, buffer, words)]
        .tobytes()
        .split(b"\n")[:-1]
    )


@kernel
def _write_decimals(rows: Array, as_lists: bool, buffer: Array, words: Array) -> int:
    # Unsigned indices skip Numba's wraparound check.
    offset, one = np.uint64(0), np.uint64(1)
    for row in rows:
        buffer[offset] = _OPEN
        offset += np.uint64(as_lists)
        for number in row:
            scaled = np.uint64(np.int64(np.rint(abs(np.float64(number)) * _SCALE)))
            integer, fraction = scaled // np.uint64(_SCALE), scaled % np.uint64(_SCALE)
            buffer[offset] = _MINUS
            offset += np.uint64(number < 0)
            power = one
            while power * np.uint64(10) <= integer:
                power *= np.uint64(10)
            while power > one:
                buffer[offset], integer = _ZERO + integer // power, integer % power
                offset, power = offset + one, power // np.uint64(10)
            buffer[offset] = _ZERO + integer
            high, low = fraction // np.uint64(10_000), fraction % np.uint64(10_000)
            words[offset + one] = _DIGIT_TABLE[high] | _DIGIT_TABLE[low] << np.uint64(32)
            # Overwrites the first of the eight digits, a zero.
            buffer[offset + one] = _POINT
            zero_count = (
                _TRAILING_ZERO_COUNTS[low]
                if low
                else min(4 + _TRAILING_ZERO_COUNTS[high], DECIMAL_DIGITS - 1)
            )
            offset += np.uint64(2 + DECIMAL_DIGITS - zero_count)
            buffer[offset] = _COMMA
            offset += one
        buffer[offset - one] = _CLOSE
        offset += np.uint64(as_lists)
        buffer[offset - one] = _END
    return int(offset)
