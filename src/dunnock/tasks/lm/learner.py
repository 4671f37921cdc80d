"""The learner for language models."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from dunnock.config.seq2seq import LanguageModelSettings
from dunnock.core.arrays import Arrays, Ints, Mask
from dunnock.formats.examples import TextExample
from dunnock.nn.autoregressive import LanguageModelNetwork
from dunnock.runtime.model_file import ModelFile
from dunnock.seq2seq.learner import AutoregressiveLearner
from dunnock.tasks.lm.tokenization import LanguageModelTokenizer
from dunnock.text.ranges import split_windows
from dunnock.text.vocabulary import RaggedTokenIds
from dunnock.training.learner import create_shuffled_batches


class LanguageLearner(AutoregressiveLearner):
    network: LanguageModelNetwork

    def __init__(
        self,
        examples: Sequence[TextExample],
        settings: LanguageModelSettings,
        base_model: ModelFile | None,
    ) -> None:
        super().__init__(
            (" ".join(example.text.split()) for example in examples), settings, base_model
        )
        self._reader, self._backward = (
            LanguageModelTokenizer(self.vocabulary, settings),
            settings.backward,
        )
        self._concat_probability = settings.joining
        self.study(examples)
        tables = {"vocabulary": self.vocabulary.packed}
        self.network = LanguageModelNetwork(self.vocabulary.size, settings, tables)
        self.initialize_weights(
            RaggedTokenIds(self._reader.replace_unknown(self._tokens.ids), self._tokens.offsets),
            base_model,
        )

    def study(self, examples: Sequence[TextExample]) -> None:
        self._tokens, unknown = self._reader.encode([example.text for example in examples])
        self._inputs = self._reader.build_input_table(unknown)

    def create_batches(self, rng: np.random.Generator) -> Sequence[Ints]:
        """Return batches of shape [start / length, row]. Joined texts keep their end tokens."""
        joins = rng.random(len(self._tokens.offsets)) < self._concat_probability
        joins[[0, -1]] = False
        ranges = np.stack(
            split_windows(self._tokens.offsets[~joins], self.settings.vocabulary.longest)[1:]
        )
        return [
            ranges[:, group]
            for group in create_shuffled_batches(ranges[1], self.settings.training, rng)
        ]

    def compute_loss(self, batch: Ints) -> Tensor:
        starts, lengths = batch[:, :, None]
        steps = np.arange(lengths.max())
        mask, steps = steps < lengths, np.minimum(steps, lengths - 1)
        # Every text is preceded by an end token; for the first text, index -1 wraps to one.
        loss = self._compute_direction_loss(
            starts + steps - 1, starts + steps, mask, backward=False
        )
        if self._backward:
            indices = starts + lengths - 1 - steps
            loss = (
                loss + self._compute_direction_loss(indices, indices - 1, mask, backward=True)
            ) / 2
        return loss

    def _compute_direction_loss(
        self, input_indices: Ints, target_indices: Ints, mask: Mask, *, backward: bool
    ) -> Tensor:
        ids = self._tokens.ids
        states = self.network(self.to_tensor(self._inputs[ids[input_indices]]), backward=backward)[
            "states"
        ]
        return self.compute_smoothed_loss(
            *self.compute_log_likelihoods(
                states, self._reader.replace_unknown(ids[target_indices]), mask
            )
        )

    def get_sample_inputs(self) -> Arrays:
        return {"units": self._inputs[super().get_sample_inputs()["units"]]}

    def format_score(self, objective: float) -> str:
        return f"perplexity {1 / objective:.1f}"
