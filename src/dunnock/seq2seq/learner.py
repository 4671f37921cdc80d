"""The base learner for autoregressive networks. Requires PyTorch."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from dunnock.config.seq2seq import DecoderTaskSettings
from dunnock.core.arrays import Array, Arrays, Ints
from dunnock.nn.autoregressive import AutoregressiveNetwork
from dunnock.runtime.model_file import ModelFile
from dunnock.text.vocabulary import EOS_TOKEN_ID, RaggedTokenIds, Vocabulary
from dunnock.training.learner import Learner
from dunnock.training.static_vectors import initialize_token_embeddings
from dunnock.training.warm_start import load_resized_weights


class AutoregressiveLearner(Learner):
    network: AutoregressiveNetwork
    uses_static_quantization = True

    def __init__(
        self, texts: Iterable[str], settings: DecoderTaskSettings, base_model: ModelFile | None
    ) -> None:
        self.settings = settings
        self.vocabulary = (
            Vocabulary(base_model.arrays["vocabulary"])
            if base_model
            else Vocabulary.train(texts, settings.vocabulary)
        )

    @property
    def is_large(self) -> bool:
        return True

    def initialize_weights(self, targets: RaggedTokenIds, base_model: ModelFile | None) -> None:
        """Load the weights of `base_model`, or set the output bias from the `targets` counts."""
        if base_model:
            load_resized_weights(self.network, base_model.arrays, {})
        else:
            counts = np.bincount(targets.ids, minlength=self.vocabulary.size) + 1.0
            counts[EOS_TOKEN_ID] = len(targets.lengths)
            self.network.embedding.bias.data[:] = torch.tensor(np.log(counts / counts.mean()))
            if self.settings.vectors.file:
                initialize_token_embeddings(
                    self.network, self.vocabulary, self.settings.vectors.file
                )

    def compute_log_likelihoods(
        self, states: Tensor, rows: Ints, mask: Array
    ) -> tuple[Tensor, Tensor]:
        """Return the target and vocabulary-mean log probabilities at unmasked positions."""
        target_states = states.flatten(0, 1).index_select(0, self.to_tensor(np.flatnonzero(mask)))
        return self.network.embedding.compute_log_likelihoods(
            target_states, self.to_tensor(rows[mask])
        )

    def compute_smoothed_loss(self, target_log_probs: Tensor, mean_log_probs: Tensor) -> Tensor:
        """Return the sum of -(1 - e) log p(token) - e mean(log p), divided by `batch_pieces`."""
        total = (
            torch.lerp(target_log_probs, mean_log_probs, smoothing).sum()
            if (smoothing := self.settings.label_smoothing)
            else target_log_probs.sum()
        )
        return -total / self.settings.training.batch_pieces

    def get_export_inputs(self) -> dict[str, Arrays]:
        return get_decoder_export_inputs(self, self.get_sample_inputs())

    def get_sample_inputs(self) -> Arrays:
        return {"units": np.zeros((2, 5), np.int64)}


def get_decoder_export_inputs(learner: Learner, start: Arrays) -> dict[str, Arrays]:
    """Return tracing inputs with no trivial axis: two sentences, three beams, one past step."""
    state = learner.run_as_graph(start, "start")
    step = {"units": start["units"][:, :3], "position": np.array([1])}
    for name, array in state.items():
        step[name] = array.repeat(3, axis=1) if name.startswith("past.") else array
    outputs = learner.run_as_graph(step, "step")
    step |= {name: outputs["next" + name[4:]] for name in state if name.startswith("past.")}
    return {"start": start, "step": step, "head": {"states": outputs["states"]}}


def shift_right(rows: Ints) -> Ints:
    """Return the decoder inputs for teacher forcing on the target `rows`."""
    return np.concatenate([np.full_like(rows[:, :1], EOS_TOKEN_ID), rows[:, :-1]], axis=1)
