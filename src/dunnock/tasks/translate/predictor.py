"""Translation inference: split into sentences, mask protected spans, decode and join."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, NamedTuple, Self

from pydantic import Field, model_validator

from dunnock.core.errors import SettingsError
from dunnock.core.settings import Settings
from dunnock.evaluation.seq2seq import AttentionMap
from dunnock.runtime.model import Model, Result
from dunnock.seq2seq.directions import DirectionSelector
from dunnock.seq2seq.generator import Seq2SeqGenerator
from dunnock.seq2seq.placeholders import (
    MaskedSpans,
    assign_placeholders,
    count_standalone,
    decode_with_placeholders,
    encode_with_placeholders,
)
from dunnock.seq2seq.settings import MAX_BEAM_SIZE, GenerationOptions, Seq2SeqSettings
from dunnock.tasks.translate.joining import (
    Alternative,
    DecodedHypothesis,
    build_alternatives,
    join_hypotheses,
)
from dunnock.text.segments import bisect_until_fits, split_segments
from dunnock.text.vocabulary import PLACEHOLDER_IDS, Vocabulary

BATCH_SIZE = 2048
"""Sentences per batch, which bounds memory for texts of any size."""
WORDLIKE = re.compile(r"[^\W_]")


@dataclass(slots=True)
class Translation(Result):
    translation: str
    score: float
    """The geometric mean of the token probabilities."""
    truncated: bool
    """Whether a sentence's output reached the length limit."""
    alternatives: list[Alternative] | None = None
    into: str | None = None
    """The target language, if the model is bidirectional."""

    def record(self) -> dict[str, Any]:
        record = Result.record(self)
        if alternatives := record.pop("alternatives"):
            record["alternatives"] = [alternative._asdict() for alternative in alternatives]
        if not self.into:
            del record["into"]
        return record

    def line(self) -> str:
        return self.translation


class TranslationOptions(GenerationOptions):
    n_best: int | None = Field(
        default=None,
        ge=1,
        le=MAX_BEAM_SIZE,
        description="Add this many `alternatives`, best first.",
    )
    shortlist: bool | None = Field(
        default=None,
        description="Score only a lexical shortlist of tokens. The model has a default.",
    )
    sentences: bool = Field(default=False, description="Each text is one sentence.")
    into: str | None = Field(
        default=None,
        description=(
            "Target language of a bidirectional model. Default: the one that the text is not in."
        ),
    )

    @model_validator(mode="after")
    def _validate_n_best(self) -> Self:
        if (self.n_best or 1) > (1 if self.is_sampling else self.beam or MAX_BEAM_SIZE):
            raise ValueError("n_best needs a beam of at least n_best, and no temperature or top_p")
        return self


class Segment(NamedTuple):
    """`text` is `texts[text_index][start:end]`; its `protected` spans are copied verbatim."""

    text_index: int
    start: int
    end: int
    text: str
    protected: MaskedSpans

    def get_masked_spans(self, *, mask_numbers: bool) -> MaskedSpans:
        return [match for match in self.protected if mask_numbers or match.lastgroup != "number"]

    def has_numbers_preserved(self, hypothesis: DecodedHypothesis) -> bool:
        numerals = [match[0] for match in self.protected if match.lastgroup == "number"]
        return all(
            count_standalone(hypothesis.text, numeral) >= numerals.count(numeral)
            for numeral in numerals
        )


class Translator(Model[Translation]):
    Options = TranslationOptions
    result_type = Translation
    pipeline_tag = "translation"
    first_batch_size = 256

    def prepare(self) -> None:
        assert self.graph is not None
        manifest = self.file.manifest
        self._settings = Seq2SeqSettings.from_manifest(manifest.settings)
        self.vocabulary = Vocabulary(self.file.arrays["vocabulary"])
        self.rewriter = Seq2SeqGenerator(self.file, self.graph)
        self.languages: list[str] = [*manifest.details.get("languages", ())]
        """Empty unless the model is bidirectional."""
        self._directions = (
            DirectionSelector(self.file, self.graph, self.vocabulary) if self.languages else None
        )
        if self.vocabulary.size != self.rewriter.vocabulary_size:
            raise ValueError("the vocabulary size does not fit the embedding weights")
        self._protected_kinds, self._by_sentence = (
            [*manifest.details["kept"]],
            manifest.details["by_sentence"],
        )
        self._translates_symbols = manifest.details.get("reads_signs", False)
        # A model drops content from sentences that are much longer than its training data.
        self._max_source_length = min(
            int(1.25 * self.rewriter.max_training_length) + 8, self._settings.vocabulary.longest
        )

    def resolve_options(self, **options: Any) -> Settings:
        if (into := options.get("into")) not in (None, *self.languages):
            raise SettingsError(
                f"This model translates into {' or '.join(self.languages)}, and not {into!r}."
                if self.languages
                else "This model translates one way only. Remove into (--into)."
            )
        return super().resolve_options(**options)

    def predict(self, texts: Sequence[str], options: TranslationOptions) -> list[Translation]:
        if self._directions is None:
            return self._translate(texts, options)
        target_languages = self._directions.select_targets(texts, options.into)
        results = [_create_copy_result(text, options) for text in texts]
        for into in filter(None, set(target_languages)):
            indices = [index for index, language in enumerate(target_languages) if language == into]
            language_options = options.model_copy(update={"into": into})
            translations = self._translate([texts[index] for index in indices], language_options)
            for index, result in zip(indices, translations, strict=True):
                results[index] = result
        return results

    def _get_generator(self, language: str | None) -> Seq2SeqGenerator:
        return (
            self._directions.generators[language]
            if self._directions and language
            else self.rewriter
        )

    def _translate(self, texts: Sequence[str], options: TranslationOptions) -> list[Translation]:
        by_sentence = self._by_sentence and not options.sentences
        decoded = self._decode_all_segments(self._split_segments(texts, by_sentence), options)
        pairs_by_text = {
            text_index: list(pairs)
            for text_index, pairs in groupby(decoded, lambda pair: pair[0].text_index)
        }
        results = []
        for text_index, text in enumerate(texts):
            pairs = pairs_by_text.get(text_index, [])
            ends, starts = (
                [0, *(item.end for item, _ in pairs)],
                [*(item.start for item, _ in pairs), len(text)],
            )
            gaps = [text[end:start] for end, start in zip(ends, starts, strict=True)]
            best = [hypotheses[0] for _, hypotheses in pairs]
            n_best_list = options.n_best and build_alternatives(
                gaps, [item for _, item in pairs], options.n_best
            )
            is_truncated = any(hypothesis.is_truncated for hypothesis in best)
            joined = join_hypotheses(gaps, best)
            results.append(
                Translation(text, *joined, is_truncated, n_best_list or None, options.into)
            )
        return results

    def align(self, sentence: str) -> AttentionMap:
        """Translate one short sentence and return the cross-attention for each output token."""
        (source_ids,) = encode_with_placeholders(self.vocabulary, [sentence], [[]])
        into = self._directions.select_targets([sentence])[0] if self._directions else None
        generator = self._get_generator(into)
        ((best,),) = generator.generate([source_ids], GenerationOptions(), beam=self._settings.beam)
        token_texts = (
            [self.vocabulary.decode([token_id]).strip() for token_id in token_ids] + ["¶"]
            for token_ids in (source_ids, best.token_ids)
        )
        return AttentionMap(
            next(token_texts),
            next(token_texts),
            generator.compute_attention(source_ids, best.token_ids),
        )

    def _split_segments(self, texts: Sequence[str], by_sentence: bool) -> Iterator[Segment]:
        for text_index, text in enumerate(texts):
            for start, end in split_segments(text, by_sentence=by_sentence):
                for offset, part, protected in bisect_until_fits(
                    self._is_within_limits, text[start:end], start, self._protected_kinds
                ):
                    yield Segment(text_index, offset, offset + len(part), part, protected)

    def _is_within_limits(self, text: str, protected: MaskedSpans) -> bool:
        """Return whether `text` is within the source length and placeholder limits."""
        if len(protected) > len(PLACEHOLDER_IDS):
            return False
        size = len(text) - sum(len(match[0]) - 1 for match in protected)
        # Tokenizing would not change the result.
        if size < self._max_source_length or size > 16 * self._max_source_length:
            return size < self._max_source_length
        return (
            len(
                encode_with_placeholders(self.vocabulary, [text], [assign_placeholders(protected)])[
                    0
                ]
            )
            <= self._max_source_length
        )

    def _decode_all_segments(
        self, segments: Iterator[Segment], options: TranslationOptions
    ) -> Iterator[tuple[Segment, list[DecodedHypothesis]]]:
        """Decode with numbers visible, since they affect grammar; retry masked if one changes."""
        while batch := list(islice(segments, BATCH_SIZE)):
            results = {
                index: [DecodedHypothesis(segment.text)] for index, segment in enumerate(batch)
            }
            pending = {
                index: segment for index, segment in enumerate(batch) if self._has_words(segment)
            }
            for mask_numbers in (False, True):
                decoded = (
                    self._decode_segments(list(pending.values()), options, mask_numbers)
                    if pending
                    else []
                )
                for (index, segment), hypotheses in zip(
                    list(pending.items()), decoded, strict=True
                ):
                    if mask_numbers or segment.has_numbers_preserved(hypotheses[0]):
                        results[index] = hypotheses[:1] + list(
                            filter(segment.has_numbers_preserved, hypotheses[1:])
                        )
                        del pending[index]
            yield from zip(batch, results.values(), strict=True)

    def _decode_segments(
        self, segments: Sequence[Segment], options: TranslationOptions, mask_numbers: bool
    ) -> list[list[DecodedHypothesis]]:
        masked_spans = [segment.get_masked_spans(mask_numbers=mask_numbers) for segment in segments]
        source_ids = encode_with_placeholders(
            self.vocabulary,
            [segment.text for segment in segments],
            list(map(assign_placeholders, masked_spans)),
        )
        n_best, default_shortlist = (
            options.n_best or 1,
            self.file.manifest.calibration.get("shortlist", False),
        )
        results = self._get_generator(options.into).generate(
            source_ids,
            options,
            beam=1 if options.is_sampling else options.beam or max(self._settings.beam, n_best),
            n_best=n_best,
            shortlist=default_shortlist if options.shortlist is None else options.shortlist,
        )
        return [
            [
                DecodedHypothesis(
                    decode_with_placeholders(self.vocabulary, token_ids, spans),
                    total,
                    len(token_ids) + 1 - is_truncated,
                    is_truncated,
                )
                for token_ids, _, total, is_truncated in best
            ]
            for spans, best in zip(masked_spans, results, strict=True)
        ]

    def _has_words(self, segment: Segment) -> bool:
        """Return whether `segment` needs translation. A bare URL or a row of dashes is copied."""
        if self._translates_symbols:
            return True
        ends = [
            0,
            *(edge for match in segment.protected for edge in match.span()),
            len(segment.text),
        ]
        between = zip(ends[::2], ends[1::2], strict=True)
        return any(WORDLIKE.search(segment.text, start, end) for start, end in between)


def _create_copy_result(text: str, options: TranslationOptions) -> Translation:
    n_best_list = [Alternative(text, 1.0)] if options.n_best else None
    return Translation(text, text, 1.0, False, n_best_list, options.into)
