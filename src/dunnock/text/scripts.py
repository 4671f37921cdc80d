"""Regular expression character ranges for scripts that are written without spaces."""

import re

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u312f\u3190-\ua4cf\uff00-\uff9f"
"""Thai, Lao, Burmese, Khmer, Chinese and Japanese, including full-width punctuation."""
_UNSPACED_PATTERN = re.compile(f"[{UNSPACED}]")


def has_unspaced(text: str) -> bool:
    return bool(_UNSPACED_PATTERN.search(text))
