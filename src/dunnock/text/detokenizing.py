"""Rule-based detokenization of English."""

import re
from collections.abc import Iterable, Sequence

from dunnock.text.tokens import Tokens

_CLITIC = re.compile(r"n['’]t|['’](s|m|d|ll|re|ve)", re.IGNORECASE)
_CLOSING_PUNCTUATION = re.compile(r"[.,;:!?…]+|[)\]}”»%]")
_OPENING_PUNCTUATION = re.compile(r"[(\[{“‘«¿¡]")
_NUMBER_PREFIX = re.compile(r"[A-Z]{0,2}[$£€¥₹]|#")
_QUOTES = {'"': '"', "''": '"', "``": '"', "'": "'", "’": "'", "‘": "'", "`": "'"}
_SPLIT_CONTRACTIONS = {
    ("can", "not"),
    ("gon", "na"),
    ("wan", "na"),
    ("got", "ta"),
    # Tokenizers also split contractions that are written without an apostrophe.
    *((word, "nt") for word in ("do", "does", "did", "ca", "wo", "is", "are", "was", "were", "ai")),
    *((word, "nt") for word in ("could", "would", "should", "has", "have", "had")),
    *((word, "s") for word in ("that", "what", "there", "he", "she")),
    *((word, "ve") for word in ("i", "you", "they")),
    ("i", "m"),
    ("you", "re"),
}


def detokenize(tokens: Iterable[str]) -> Tokens:
    """Join `tokens`, inserting only spaces. No token changes, so each has valid `offsets`."""
    tokens = list(tokens)
    opening, closing = _classify_quotes(tokens)
    parts = tokens[:1]
    for index in range(1, len(tokens)):
        is_joined = index - 1 in opening or index in closing or _attaches_to_previous(tokens, index)
        parts.append(tokens[index] if is_joined else f" {tokens[index]}")
    return Tokens(tokens, "".join(parts))


def _attaches_to_previous(tokens: Sequence[str], index: int) -> bool:
    previous, token = tokens[index - 1], tokens[index]
    return bool(
        _CLOSING_PUNCTUATION.fullmatch(token)
        or _CLITIC.fullmatch(token)
        or _OPENING_PUNCTUATION.fullmatch(previous)
        or (_NUMBER_PREFIX.fullmatch(previous) and token[:1].isdigit())
        or (previous.lower(), token.lower()) in _SPLIT_CONTRACTIONS
        or _is_infix(tokens, index)
        or _is_infix(tokens, index - 1)
    )


def _is_infix(tokens: Sequence[str], index: int) -> bool:
    if tokens[index] not in ("-", "/") or not 0 < index < len(tokens) - 1:
        return False
    return tokens[index - 1][-1:].isalnum() and tokens[index + 1][:1].isalnum()


def _classify_quotes(tokens: Sequence[str]) -> tuple[set[int], set[int]]:
    """Return the indices of opening quotes, and of closing quotes and possessive apostrophes."""
    opening: set[int] = set()
    closing: set[int] = set()
    open_kinds: set[str] = set()
    quotes = [(index, _QUOTES[token]) for index, token in enumerate(tokens) if token in _QUOTES]
    last_indices = {kind: index for index, kind in quotes}
    for index, kind in quotes:
        if tokens[index] in ("``", "`", "‘") or (
            kind not in open_kinds
            and _is_opening_quote(tokens, index, has_later_quote=index < last_indices[kind])
        ):
            open_kinds.add(kind)
            opening.add(index)
        else:
            open_kinds.discard(kind)
            closing.add(index)
    return opening, closing


def _is_opening_quote(tokens: Sequence[str], index: int, *, has_later_quote: bool) -> bool:
    """Return whether the quote at `index` opens a quotation.

    A sentence may contain only the closing quote, and a possessive ("girls '") opens nothing.
    """
    if index == 0:
        return True
    if index == len(tokens) - 1 or tokens[index] == "’":
        return False
    previous, following = tokens[index - 1], tokens[index + 1]
    if _CLOSING_PUNCTUATION.fullmatch(following) and not following.startswith(("..", "…")):
        return False
    if (
        tokens[index] == "'"
        and previous.endswith("s")
        and previous not in ("is", "was", "as", "says")
    ):
        # Look ahead: if the next quote cannot be a possessive, it closes the quotation that this
        # one opens.
        next_quote = next((i for i in range(index + 1, len(tokens)) if tokens[i] == "'"), None)
        return next_quote is not None and (
            not tokens[next_quote - 1].endswith("s")
            or not "".join(tokens[next_quote:][1:2]).isalnum()
        )
    return has_later_quote or previous not in (".", "!", "?")
