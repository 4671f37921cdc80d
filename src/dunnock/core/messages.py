"""The `dunnock` logger, and formatting of counts and lists."""

import logging
from collections.abc import Sequence

log = logging.getLogger("dunnock")


def format_count(count: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_truncated_list(items: Sequence[object], max_items: int = 5) -> str:
    """Join the first `max_items` of `items`, and append the count of the rest."""
    joined = ", ".join(map(str, items[:max_items]))
    return joined if len(items) <= max_items else f"{joined} and {len(items) - max_items:,} more"
