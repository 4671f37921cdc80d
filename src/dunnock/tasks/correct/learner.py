"""The learner for text correction. Clean sentences get new synthetic errors each epoch."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, nll_loss

from dunnock.core.arrays import Arrays, Ints
from dunnock.formats.examples import CleanText, TextPair
from dunnock.nn.pretrained import PretrainedEncoder
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.seq2seq.learner import get_decoder_export_inputs, shift_right
from dunnock.tasks.correct.edit_scripts import EditScript, derive_scripts
from dunnock.tasks.correct.error_generation.generator import ErrorGenerator, uses_english_rules
from dunnock.tasks.correct.lexicon import (
    EncodedSentence,
    Lexicon,
    build_encoder_inputs,
    normalize_word,
)
from dunnock.tasks.correct.network import CorrectionNetwork
from dunnock.tasks.correct.settings import CorrectSettings
from dunnock.tasks.correct.words import Word, is_finished, split_words
from dunnock.text.subwords import unpack_config
from dunnock.text.vocabulary import RaggedTokenIds, Vocabulary
from dunnock.training.learner import Learner
from dunnock.training.static_vectors import initialize_token_embeddings
from dunnock.training.warm_start import load_resized_weights

BATCHES_PER_POOL = 32
"""Batches generated together and then sorted by length, since injected errors change lengths."""
CHARACTERS_PER_TOKEN = 4
PARTIAL_WORD_PROBABILITY, RUN_ON_PROBABILITY = 0.4, 0.04
DETECTION_LOSS_WEIGHT = 2.0
"""Detecting an error is harder than correcting it, so its loss has a higher weight."""
VOCABULARY_SAMPLE_SIZE = 100_000
"""The maximum number of sentences used to learn the vocabulary."""


class TrainingWindow(NamedTuple):
    words: Sequence[Word]
    sentence: EncodedSentence
    scripts: dict[int, EditScript | None]


class Batch(NamedTuple):
    pool: Ints
    seed: int
    batch_index: int
    batch_count: int


class CorrectionLearner(Learner):
    network: CorrectionNetwork

    def __init__(
        self,
        examples: Sequence[TextPair],
        settings: CorrectSettings,
        manifest: Manifest,
        base_model: ModelFile | None,
    ) -> None:
        self._settings = settings
        self._is_english = uses_english_rules(
            manifest.details, [example.target for example in examples]
        )
        self._cached_pool: tuple[int, list[list[TrainingWindow]]] = -1, []
        self.network = (
            self._initialize_from_base(base_model)
            if base_model
            else self._initialize_network(examples)
        )
        self.study(examples)

    @property
    def is_large(self) -> bool:
        return True

    def study(self, examples: Sequence[TextPair]) -> None:
        self._parallel_pairs = [
            (example.text, example.target)
            for example in examples
            if not isinstance(example, CleanText)
        ]
        self._clean_texts = [
            example.target for example in examples if isinstance(example, CleanText)
        ]
        if self._clean_texts:
            self._error_generator = ErrorGenerator(
                self._clean_texts, self._parallel_pairs, english=self._is_english
            )
        lengths = [*map(len, self._clean_texts), *(len(text) for text, _ in self._parallel_pairs)]
        self._sizes = np.array(lengths) // CHARACTERS_PER_TOKEN + 3

    def create_batches(self, rng: np.random.Generator) -> Sequence[Batch]:
        order = rng.permutation(len(self._sizes))
        count = min(-(-self._sizes.sum() // self._settings.training.batch_pieces), len(order))
        pools = np.array_split(order, -(-count // BATCHES_PER_POOL))
        batch_count, seeds = (
            max(count // len(pools), 1),
            rng.integers(2**62, size=len(pools)).tolist(),
        )
        pairs = zip(pools, seeds, strict=True)
        return [
            Batch(*pool_and_seed, batch_index, batch_count)
            for pool_and_seed in pairs
            for batch_index in rng.permutation(batch_count).tolist()
        ]

    def compute_loss(self, batch: Batch) -> Tensor:
        items = self._get_batch_items(batch)
        outputs = self.run_network(build_encoder_inputs([item.sentence for item in items]))
        starts = np.cumsum([0, *(len(item.words) for item in items)]).tolist()
        changes = [
            (start + i, item.words[i].text, script)
            for start, item in zip(starts, items, strict=False)
            for i, script in item.scripts.items()
        ]
        targets = np.zeros(starts[-1], np.float32)
        targets[[index for index, _, _ in changes]] = 1
        logits = outputs["change"].float()
        loss = binary_cross_entropy_with_logits(logits, self.to_tensor(targets), reduction="sum")
        loss = DETECTION_LOSS_WEIGHT * loss
        if known := [
            (index, word, script) for index, word, script in changes if script is not None
        ]:
            loss = loss + self._compute_decoder_loss(outputs["context"], *zip(*known, strict=True))
        return loss / self._settings.training.batch_pieces

    def get_sample_inputs(self) -> Arrays:
        return build_encoder_inputs(
            [self.lexicon.encode_sentence(split_words(text)) for text in ("a b c d", "a b")]
        )

    def get_export_inputs(self) -> dict[str, Arrays]:
        inputs = self.get_sample_inputs()
        start = {"units": inputs["units"], "context": self.run_as_graph(inputs)["context"][:2]}
        parts = get_decoder_export_inputs(self, start)
        neighbours = np.stack([self.lexicon.find_neighbors("a")] * 2)
        parts["head"] |= {
            "neighbours": neighbours[:, 0].copy(),
            "likenesses": neighbours[:, 1].copy(),
        }
        return {"network": inputs} | parts

    def _initialize_network(self, examples: Sequence[TextPair]) -> CorrectionNetwork:
        settings, sample = self._settings, examples[:: -(-len(examples) // VOCABULARY_SAMPLE_SIZE)]
        words = [
            normalize_word(word.text)
            for example in sample
            for word in split_words(example.target)
            if not word.kind
        ]
        if not settings.pretrained.model:
            vocabulary = Vocabulary.train(words, settings.vocabulary)
            network = self._build_network(vocabulary, {}, None)
            if settings.vectors.file:
                initialize_token_embeddings(network, vocabulary, settings.vectors.file)
            return network
        from dunnock.tasks.correct.encoder_pruning import factorize_embeddings, prune_encoder

        encoder, description, vocabulary, rows = prune_encoder(settings, Counter(words))
        network = self._build_network(vocabulary, {"description": description}, encoder)
        factorize_embeddings(rows, network.embedding.table, network.lift)
        return network

    def _initialize_from_base(self, base_model: ModelFile) -> CorrectionNetwork:
        tables, encoder = {}, None
        if self._settings.pretrained.model:
            from dunnock.tasks.correct.encoder_pruning import rebuild_encoder

            tables["description"] = base_model.arrays["description"]
            encoder = rebuild_encoder(self._settings, tables["description"])
        network = self._build_network(Vocabulary(base_model.arrays["vocabulary"]), tables, encoder)
        load_resized_weights(network, base_model.arrays, {})
        return network

    def _build_network(
        self, vocabulary: Vocabulary, tables: Arrays, encoder: PretrainedEncoder | None
    ) -> CorrectionNetwork:
        self.lexicon, self._max_length = Lexicon(vocabulary), self._settings.vocabulary.longest
        if encoder:
            self._max_length = min(self._max_length, unpack_config(tables["description"])["window"])
        tables |= {"vocabulary": vocabulary.packed, "longest": np.array([self._max_length])}
        return CorrectionNetwork(vocabulary.size, self._settings, tables, encoder)

    def _compute_decoder_loss(
        self,
        contexts: Tensor,
        word_indices: Sequence[int],
        words: Sequence[str],
        scripts: Sequence[EditScript],
    ) -> Tensor:
        rows, mask = RaggedTokenIds.from_sequences(scripts).to_padded(np.arange(len(scripts)))
        selected_contexts = contexts.index_select(0, self.to_tensor(np.array(word_indices)))
        states = self.network.decode_scripts(
            selected_contexts, self.to_tensor(shift_right(rows))
        ).flatten(0, 1)
        states = states.index_select(0, self.to_tensor(np.flatnonzero(mask)))
        neighbours = self.to_tensor(
            np.stack(list(map(self.lexicon.find_neighbors, words)))[mask.nonzero()[0]]
        )
        scores = self.network.head(
            states[:, None], neighbours=neighbours[:, 0], likenesses=neighbours[:, 1]
        )
        return nll_loss(
            scores["log_probabilities"][:, 0], self.to_tensor(rows[mask]), reduction="sum"
        ).float()

    def _get_batch_items(self, batch: Batch) -> list[TrainingWindow]:
        if self._cached_pool[0] != batch.seed:
            rng = random.Random(batch.seed)
            windows = chain.from_iterable(
                self._create_items(index, rng) for index in batch.pool.tolist()
            )
            items = sorted(windows, key=lambda item: len(item.sentence.token_ids))
            cumulative_lengths = np.cumsum([len(item.sentence.token_ids) for item in items])
            split_indices = cumulative_lengths.searchsorted(
                np.linspace(0, cumulative_lengths[-1], batch.batch_count + 1)[1:-1]
            ).tolist()
            ends = zip([0, *split_indices], [*split_indices, len(items)], strict=True)
            self._cached_pool = (
                batch.seed,
                [items[start : max(end, start + 1)] for start, end in ends],
            )
        return self._cached_pool[1][batch.batch_index]

    def _create_pair(self, index: int, rng: random.Random) -> tuple[str, str]:
        if index >= len(self._clean_texts):
            return self._parallel_pairs[index - len(self._clean_texts)]
        return self._error_generator.inject_errors(
            index, rng, self._settings.mistake_rate
        ), self._clean_texts[index]

    def _create_items(self, index: int, rng: random.Random) -> Iterator[TrainingWindow]:
        text, target = self._create_pair(index, rng)
        if rng.random() < RUN_ON_PROBABILITY and is_finished(target) and is_finished(text):
            # At inference, a sentence that starts in lower case is joined to the previous one.
            next_text, next_target = self._create_pair(rng.randrange(len(self._sizes)), rng)
            text, target = (
                f"{text} {next_text[:1].lower()}{next_text[1:]}",
                f"{target} {next_target}",
            )
        words, target_words = split_words(text), split_words(target)
        scripts = derive_scripts(words, target_words, self.lexicon) if text != target else {}
        if len(words) > 3 and rng.random() < self._settings.prefixes:
            words = words[: rng.randrange(3, len(words))]
            if not words[-1].kind and rng.random() < PARTIAL_WORD_PROBABILITY:
                words[-1] = words[-1]._replace(
                    text=words[-1].text[: rng.randint(1, len(words[-1].text))]
                )
        # The last word of an unfinished sentence may be a correct prefix, so it gets no edit.
        labelled_count = len(words) - (not is_finished(text[: words[-1].end]))
        yield from self._split_windows(
            words, {i: script for i, script in scripts.items() if i < labelled_count}
        )

    def _split_windows(
        self, words: Sequence[Word], scripts: dict[int, EditScript | None]
    ) -> Iterator[TrainingWindow]:
        sentence = self.lexicon.encode_sentence(words)
        if len(sentence.token_ids) <= self._max_length or len(words) == 1:
            yield TrainingWindow(words, sentence, scripts)
        else:
            half = len(words) // 2
            yield from self._split_windows(
                words[:half], {i: script for i, script in scripts.items() if i < half}
            )
            yield from self._split_windows(
                words[half:], {i - half: script for i, script in scripts.items() if i >= half}
            )
