"""The learner that reconstructs each sentence from a synthetic source. Requires PyTorch.

The source is the sentence with noise (denoising) or its translation: word by word at first, and
later by the current network (back-translation).
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dunnock.core.arrays import Array, Arrays, Floats, Ints
from dunnock.core.errors import DataError
from dunnock.decoding.beam_search import MASKED_SCORE, beam_search
from dunnock.formats.examples import TextPair
from dunnock.nn.bidirectional import BidirectionalEncoderDecoder
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.seq2seq.directions import REVERSE_GRAPHS, DirectionSelector, compute_language_log_odds
from dunnock.seq2seq.generator import Seq2SeqIncrementalDecoder
from dunnock.seq2seq.pair_learner import Batch, PairLearner
from dunnock.seq2seq.settings import Seq2SeqSettings
from dunnock.tasks.translate.unsupervised.initialization import Initialization
from dunnock.tasks.translate.unsupervised.noise import add_noise
from dunnock.tasks.translate.unsupervised.texts import Sentence, group_by_language
from dunnock.text.vocabulary import RESERVED_COUNT, RaggedTokenIds


class UnsupervisedLearner(PairLearner):
    network: BidirectionalEncoderDecoder

    def __init__(
        self,
        sentences: Sequence[Sentence],
        start: Initialization,
        settings: Seq2SeqSettings,
        manifest: Manifest,
    ) -> None:
        self._settings, self._language_names = settings.unsupervised, manifest.details["languages"]
        self._pairs = [
            replace(sentence, text=word_translation)
            for language, language_sentences in enumerate(group_by_language(sentences))
            for sentence, word_translation in zip(
                language_sentences,
                start.translators[1 - language].translate(
                    [item.text for item in language_sentences]
                ),
                strict=True,
            )
        ]
        super().__init__(self._pairs, settings, manifest, None)
        model_file = ModelFile(manifest, self.get_arrays())
        self._directions = DirectionSelector(model_file, self.run_as_graph, self.vocabulary)
        self._initialize_embeddings(start)

    def get_vocabulary_texts(self, examples: Sequence[TextPair]) -> Iterable[str]:
        return (example.target for example in examples)

    def build_network(
        self, settings: Seq2SeqSettings, tables: Arrays
    ) -> BidirectionalEncoderDecoder:
        self._languages = np.array([pair.language for pair in self._pairs])[self._example_indices]
        for language in {0, 1}.difference(self._languages.tolist()):
            raise DataError(
                f"Each sentence of the text for {self._language_names[language]} has over "
                f"{settings.vocabulary.longest} units. Give one sentence on each line."
            )
        size, (token_ids, _) = self.vocabulary.size, self._targets
        token_languages = self._languages.repeat(self._targets.lengths)
        self._counts = np.stack(
            [
                np.bincount(token_ids[token_languages == language], minlength=size)
                for language in (0, 1)
            ]
        )
        tables = tables | {"leanings": compute_language_log_odds(self._counts)}
        separate = self._settings.separate_decoders
        return BidirectionalEncoderDecoder(
            size, settings, settings.encoder, tables, separate_decoders=separate
        )

    def create_batches(self, rng: np.random.Generator) -> Sequence[Batch]:
        """Return single-language batches, alternating languages as evenly as their sizes allow."""
        batches_by_language = [
            self.create_pair_batches(np.flatnonzero(self._languages == language), rng)
            for language in (0, 1)
        ]
        positioned_batches = [
            (index / len(batches), batch)
            for batches in batches_by_language
            for index, batch in enumerate(batches)
        ]
        return [batch for _, batch in sorted(positioned_batches, key=lambda pair: pair[0])]

    def compute_loss(self, batch: Batch) -> Tensor:
        with self.network.use_target_language(int(self._languages[batch.pairs[0]])):
            return super().compute_loss(batch)

    def get_source_rows(self, batch: Batch) -> tuple[Ints, Array]:
        settings, rng = self._settings, np.random.default_rng([batch.seed, 1])
        noise = settings.dropping, settings.shuffling
        if rng.random() < settings.denoising * (1 - self.progress):
            rows, _ = self._targets.to_padded(batch.pairs)
        elif self.progress < settings.word_by_word:
            rows, _ = super().get_source_rows(batch)
        else:
            return self._back_translate(batch.pairs)
        return add_noise(rows, self.vocabulary.continuation_mask, *noise, rng)

    def get_export_inputs(self) -> dict[str, Arrays]:
        parts = super().get_export_inputs()
        return parts | {reverse_name: parts[name] for name, reverse_name in REVERSE_GRAPHS.items()}

    def _back_translate(self, pairs: Ints) -> tuple[Ints, Array]:
        """Translate greedily, using only target-corpus tokens so that copying is not reinforced."""
        target_language, (rows, mask) = (
            1 - self._languages[pairs[0]],
            self._targets.to_padded(pairs),
        )
        score_mask = np.where(self._counts[target_language] > 0, np.float32(0), MASKED_SCORE)
        score_mask[:RESERVED_COUNT] = 0

        def mask_scores(scores: Floats, sentences: Ints, step: int) -> None:
            scores += score_mask

        self.network.eval()
        # The generators expect the layout of the saved graphs.
        with self.network.use_target_language(1):
            stepper = Seq2SeqIncrementalDecoder(
                self._directions.generators[self._language_names[target_language]], rows, mask, None
            )
            hypotheses = beam_search(
                stepper,
                self._compute_max_lengths(mask.sum(axis=1), target_language),
                logits_processor=mask_scores,
            )
        self.network.train()
        torch.clear_autocast_cache()  # The cached 16-bit weights have no gradients.
        return RaggedTokenIds.from_sequences([best.token_ids for (best,) in hypotheses]).to_padded(
            np.arange(len(pairs))
        )

    def _compute_max_lengths(self, lengths: Ints, target_language: int) -> Ints:
        """Return tighter limits than at inference, since one long output pads its whole batch."""
        mean_lengths = self._counts.sum(axis=1) / np.bincount(self._languages)
        return np.array(
            1.25
            * max(mean_lengths[target_language] / mean_lengths[1 - target_language], 1)
            * lengths
            + 2,
            np.int64,
        )

    def _initialize_embeddings(self, start: Initialization) -> None:
        """Initialize each token from the aligned vectors of the words that contain it."""
        table = self.network.embedding.table.weight.detach()
        sums = np.zeros((len(table), start.vectors[0].width), np.float32)
        for vectors in start.vectors:
            weighted = vectors.matrix() * vectors.counts[:, None]
            for change_case in (str.lower, str.capitalize):
                tokens = RaggedTokenIds.from_sequences(
                    self.vocabulary.encode([" " + change_case(word) for word in vectors.words])
                )
                np.add.at(sums, tokens.ids, weighted.repeat(tokens.lengths, axis=0))
        rotation = torch.nn.init.orthogonal_(torch.empty(sums.shape[1], table.shape[1]))
        projected = torch.nn.functional.normalize(torch.from_numpy(sums) @ rotation)
        table.mul_(0.5).add_(projected)
