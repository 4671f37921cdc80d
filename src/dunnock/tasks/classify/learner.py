"""Learners for text classification."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from dunnock.core.arrays import Arrays, Ints
from dunnock.formats.examples import LabelledText, SoftLabeledText
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.classify.network import NgramNetwork, WordNetwork
from dunnock.tasks.classify.ngram_scorer import NgramVocabulary
from dunnock.tasks.classify.replay import Replay
from dunnock.tasks.classify.settings import ClassifySettings
from dunnock.tasks.classify.vocabulary import build_vocabulary, extend_vocabulary
from dunnock.tasks.classify.word_inputs import WINDOW, WordInputs
from dunnock.text.ngrams import extract_ngrams
from dunnock.text.ranges import split_windows
from dunnock.text.word_features import WORD, AnnotatedPreTokens
from dunnock.training.learner import Learner, create_shuffled_batches
from dunnock.training.static_vectors import load_vectors
from dunnock.training.warm_start import (
    IndexMaps,
    load_resized_weights,
    map_embedding_rows,
    map_indices,
    map_key_indices,
)
from dunnock.training.word_tables import build_word_tables


class LabelLearner(Learner):
    """The loss shared by all classifiers. A batch is an array of text or window indices."""

    replay: Replay | None = None

    def __init__(
        self, examples: Sequence[LabelledText], settings: ClassifySettings, manifest: Manifest
    ) -> None:
        self.settings, self.label_count = settings, len(manifest.labels)
        self.multi_label = manifest.details["multi_label"]
        self._label_indices = {label: i for i, label in enumerate(manifest.labels)}
        LabelLearner.study(self, examples)
        counts = torch.tensor(manifest.label_counts).float()
        self._positive_weights = (counts.mean() / counts) ** settings.rare_label_boost

    def study(self, examples: Sequence[LabelledText]) -> None:
        label_indices = self._label_indices
        self.texts = [example.text for example in examples]
        self.labels = [[label_indices[label] for label in example.labels] for example in examples]
        self._targets = [_encode_target(example, label_indices) for example in examples]

    @abstractmethod
    def build_inputs(self, batch: Ints) -> tuple[Arrays, Ints]:
        """Return the network's inputs, and the example that each row comes from."""

    def sample_replay_inputs(self, inputs: Arrays, replay: Replay) -> Arrays:
        """Return synthetic inputs of the same shape, sampled from the base model's features."""
        raise NotImplementedError

    def compute_logits(self, batch: Ints, inputs: Arrays) -> Tensor:
        return self.run_network(inputs)["logits"]

    def build_targets(self, examples: Ints) -> Tensor:
        """Return the target probabilities, with shape [example, label]."""
        gold = np.zeros((len(examples), self.label_count), np.float32)
        for row, example in enumerate(examples.tolist()):
            labels, probabilities = self._targets[example]
            gold[row, labels] = probabilities
        return self.to_tensor(gold)

    def compute_loss(self, batch: Ints) -> Tensor:
        inputs, examples = self.build_inputs(batch)
        targets = self.build_targets(examples)
        logits = self.compute_logits(batch, inputs).float() - self.settings.margin * targets
        loss = self.compute_cross_entropy(logits, targets, self._positive_weights.to(logits))
        if self.replay and self.settings.rehearsal:
            replay_inputs = self.sample_replay_inputs(inputs, self.replay)
            base_logits = self.replay.compute_teacher_logits(self.to_tensors(replay_inputs))
            replay_targets = (
                base_logits.sigmoid() if self.multi_label else base_logits.softmax(dim=1)
            )
            loss += self.settings.rehearsal * self.compute_cross_entropy(
                self.run_network(replay_inputs)["logits"].float(), replay_targets
            )
        return loss / self.settings.training.batch_size

    def compute_cross_entropy(
        self, logits: Tensor, targets: Tensor, positive_weights: Tensor | None = None
    ) -> Tensor:
        if self.multi_label:
            return binary_cross_entropy_with_logits(
                logits, targets, reduction="sum", pos_weight=positive_weights
            )
        return cross_entropy(logits, targets, reduction="sum")


def _encode_target(
    example: LabelledText, label_indices: Mapping[str, int]
) -> tuple[list[int], list[float]]:
    probabilities: Mapping[str, float] = dict.fromkeys(example.labels, 1.0)
    if isinstance(example, SoftLabeledText):
        probabilities = example.probabilities
    known = {
        label_indices[label]: probability
        for label, probability in probabilities.items()
        if label in label_indices
    }
    return list(known), list(known.values())


class NgramLearner(LabelLearner):
    network: NgramNetwork

    def __init__(
        self,
        examples: Sequence[LabelledText],
        settings: ClassifySettings,
        manifest: Manifest,
        base_model: ModelFile | None = None,
    ) -> None:
        super().__init__(examples, settings, manifest)
        tables = (
            self._initialize_from_base(base_model, manifest)
            if base_model
            else self._initialize_network(manifest)
        )
        self._vocabulary = NgramVocabulary(tables["keys"], tables["importance"])

    def _initialize_network(self, manifest: Manifest) -> Arrays:
        settings, words, vectors = self.settings, np.empty(0, np.uint64), None
        if settings.vectors.file or settings.vectors.encoder:
            words, vectors = load_vectors(settings.vectors, self.texts, settings.training)
        tables = build_vocabulary(self.texts, self.labels, settings.ngrams, words)
        width = min(self.label_count, settings.ngrams.width)
        self.network = NgramNetwork(tables, self.label_count, width, settings.ngrams.dropout)
        if vectors is not None:
            self.network.attach_vectors(vectors, map_key_indices(words, tables["keys"]))
        if self.multi_label:
            self.network.bias.data[:] = (
                torch.tensor(manifest.label_counts)
                .div(max(len(self.texts), *manifest.label_counts))
                .log()
            )
        return tables

    def _initialize_from_base(self, base_model: ModelFile, manifest: Manifest) -> Arrays:
        base_arrays, has_head = base_model.arrays, "head.weight" in base_model.arrays
        tables = extend_vocabulary(base_arrays, self.texts, self.settings.ngrams)
        width = base_arrays["table.weight"].shape[1] if has_head else self.label_count
        self.network = NgramNetwork(tables, self.label_count, width, self.settings.ngrams.dropout)
        self.network.bias.data[:] = float(base_arrays["bias"].min())
        rows = map_key_indices(base_arrays["keys"], tables["keys"])
        labels = map_indices(base_model.manifest.labels, manifest.labels)
        index_maps: IndexMaps = {
            "table": [rows, None if has_head else labels],
            "head": [labels],
            "bias": [labels],
        }
        load_resized_weights(self.network, base_arrays, index_maps)
        self.replay = Replay(self.network, base_arrays["counts"], rows, labels)
        return tables

    def create_batches(self, rng: np.random.Generator) -> Sequence[Ints]:
        """Return random batches. Bags of n-grams have no padding, so need no length bucketing."""
        count = -(-len(self.texts) // self.settings.training.batch_size)
        return np.array_split(rng.permutation(len(self.texts)), count)

    def build_inputs(self, batch: Ints) -> tuple[Arrays, Ints]:
        batch_ngrams = extract_ngrams(
            [self.texts[i] for i in batch.tolist()], self.settings.ngrams.shape
        )
        return self._vocabulary.look_up_ngrams(batch_ngrams)[0], batch

    def sample_replay_inputs(self, inputs: Arrays, replay: Replay) -> Arrays:
        return inputs | {"rows": replay.sample_rows(len(inputs["rows"]))}

    def get_sample_inputs(self) -> None:
        return None

    def finalize(self) -> None:
        self.network.merge_vectors()


class WordLearner(LabelLearner):
    def __init__(
        self,
        examples: Sequence[LabelledText],
        settings: ClassifySettings,
        manifest: Manifest,
        base_model: ModelFile | None = None,
    ) -> None:
        super().__init__(examples, settings, manifest)
        tables, words = build_word_tables(self.texts, settings, base_model=base_model)
        self._inputs = WordInputs(settings, tables)
        self._set_windows(words)
        self.network = network = WordNetwork(tables, self.label_count, settings)
        if base_model:
            rows = map_embedding_rows(base_model.arrays, tables)
            labels = map_indices(base_model.manifest.labels, manifest.labels)
            index_maps = {"embedding.table": [rows], f"head.{len(network.head) - 1}": [labels]}
            load_resized_weights(network, base_model.arrays, index_maps)
            self.replay = Replay(network, base_model.arrays["embedding.counts"], rows, labels)

    def study(self, examples: Sequence[LabelledText]) -> None:
        super().study(examples)
        self._set_windows(self._inputs.features.annotate(self.texts, at_tokens=True))

    def _set_windows(self, words: AnnotatedPreTokens) -> None:
        self._words = words
        self._text_indices, self._starts, self._lengths = split_windows(
            words.pretokens.offsets, WINDOW
        )

    def create_batches(self, rng: np.random.Generator) -> Sequence[Ints]:
        return create_shuffled_batches(self._lengths, self.settings.training, rng)

    def build_inputs(self, batch: Ints) -> tuple[Arrays, Ints]:
        inputs = self._inputs(self._words, self._starts[batch], self._lengths[batch])
        return inputs, self._text_indices[batch]

    def sample_replay_inputs(self, inputs: Arrays, replay: Replay) -> Arrays:
        """Give each pretoken a distinct type whose only feature is a sampled word."""
        mask = inputs["types"] > 0
        size, per_type_names = int(mask.sum()) + 1, inputs.keys() - {"types", "sentences"}
        blank = {
            name: np.zeros((size, *inputs[name].shape[1:]), np.int64) for name in per_type_names
        }
        blank["rows"][1:, WORD] = replay.sample_rows(size - 1)
        return inputs | blank | {"types": mask * mask.cumsum().reshape(mask.shape)}

    def get_sample_inputs(self) -> Arrays:
        return self.build_inputs(np.argsort(self._lengths)[-2:])[0]
