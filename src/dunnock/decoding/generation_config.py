"""The token ids that control generation."""

from dataclasses import dataclass

from dunnock.text.vocabulary import EOS_TOKEN_ID


@dataclass(frozen=True, kw_only=True)
class GenerationConfig:
    """The defaults are those of dunnock's own vocabularies, in which one token has all roles."""

    start_token_id: int = EOS_TOKEN_ID
    """The decoder's first input."""
    end_token_id: int = EOS_TOKEN_ID
    """Finishes a hypothesis."""
    padding_token_id: int = EOS_TOKEN_ID
    """The decoder's input for a beam entry that holds no hypothesis."""
    prompt_ids: tuple[int, ...] = ()
    """The decoder's inputs after `start_token_id`, the same for all sentences. They are not part
    of a hypothesis, its score or its length."""
    suppressed_token_ids: tuple[int, ...] = ()
    """Never generated. The probabilities of the other tokens are not renormalized."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if min(value if isinstance(value, tuple | list) else [value], default=0) < 0:
                raise ValueError(f"{name} is {value}, but token ids cannot be negative.")

    def check_vocabulary_size(self, vocabulary_size: int) -> None:
        """Raise `ValueError` unless the ids that index the scores are below `vocabulary_size`."""
        if (token_id := max((self.end_token_id, *self.suppressed_token_ids))) >= vocabulary_size:
            raise ValueError(
                f"end_token_id or suppressed_token_ids has the id {token_id}, but the decoder "
                f"scores only {vocabulary_size} tokens."
            )


DEFAULT_GENERATION_CONFIG = GenerationConfig()
