"""Train a classifier on a pretrained encoder.

The head is first fitted on the frozen encoder (linear probing), because gradients from a random
head would distort the pretrained features (Kumar and others 2022).
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from dunnock.core.arrays import Arrays, Ints
from dunnock.core.messages import log
from dunnock.formats.examples import LabelledText
from dunnock.nn.transformer import MASK_VALUE
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.runtime.weights import dequantize
from dunnock.tasks.classify.learner import LabelLearner
from dunnock.tasks.classify.network import SubwordNetwork
from dunnock.tasks.classify.settings import ClassifySettings
from dunnock.text.subwords import SubwordTokenizer
from dunnock.training.encoders import describe_encoder, load_encoder
from dunnock.training.learner import create_shuffled_batches
from dunnock.training.sentence_vectors import encode_windows
from dunnock.training.warm_start import load_resized_weights, map_indices

MAX_PROBE_WINDOWS = 3000
"""Windows used for the initial fit of a head that training will refine."""
L2_PENALTY = 6.0
"""Weight of the head's squared weights, relative to the summed loss."""
SAMPLES_PER_LABEL = 16
"""Windows averaged into a label's prototype, and replay vectors sampled from that prototype."""


class SubwordLearner(LabelLearner):
    network: SubwordNetwork

    def __init__(
        self,
        examples: Sequence[LabelledText],
        settings: ClassifySettings,
        manifest: Manifest,
        base_model: ModelFile | None = None,
    ) -> None:
        super().__init__(examples, settings, manifest)
        base_splitter = base_model.arrays["splitter"] if base_model else None
        splitter_array = (
            describe_encoder(settings.pretrained) if base_splitter is None else base_splitter
        )
        self._splitter = SubwordTokenizer(splitter_array)
        self._split_windows()
        encoder = load_encoder(settings.pretrained, base_splitter)
        self.network = SubwordNetwork(encoder, splitter_array, self.label_count, settings)
        self._cached_vectors: Tensor | None = None
        self._replay_samples: tuple[Tensor, Tensor] | None = None
        if base_model:
            self._load_base_model(
                base_model, map_indices(base_model.manifest.labels, manifest.labels)
            )
        elif (settings.encoder.layer, settings.head.pooling) == ("none", "mean"):
            vectors, targets = self._encode_sample(cache=settings.pretrained.frozen)
            self.network.centre[:] = vectors.mean(dim=0)
            self._fit_head(vectors, targets, range(self.label_count))

    def study(self, examples: Sequence[LabelledText]) -> None:
        super().study(examples)
        self._split_windows()
        if self._cached_vectors is not None:
            self._cached_vectors = None
            device, was_training = self.network.centre.device, self.network.training
            self._encode_sample(cache=True)
            self.network.to(device).train(was_training)

    def _split_windows(self) -> None:
        self._ids, offsets, _, _ = self._splitter.tokenize(self.texts)
        windows = self._splitter.split_windows(offsets[:-1], np.diff(offsets))
        self._text_indices, self._starts, self._lengths, _ = windows

    def create_batches(self, rng: np.random.Generator) -> Sequence[Ints]:
        return create_shuffled_batches(self._lengths + 2, self.settings.training, rng)

    def build_inputs(self, batch: Ints) -> tuple[Arrays, Ints]:
        rows = self._splitter.build_inputs(self._ids, self._starts[batch], self._lengths[batch])
        return rows, self._text_indices[batch]

    def compute_logits(self, batch: Ints, inputs: Arrays) -> Tensor:
        if self._cached_vectors is None:
            return super().compute_logits(batch, inputs)
        return self.network.classify_vectors(
            self._cached_vectors[batch].to(self.network.centre.device)
        )

    def compute_loss(self, batch: Ints) -> Tensor:
        loss = super().compute_loss(batch)
        if self._replay_samples:
            indices = torch.randint(len(self._replay_samples[0]), (4 * len(batch),))
            vectors, targets = (part[indices].to(loss.device) for part in self._replay_samples)
            replay_loss = self.compute_cross_entropy(
                self.network.classify_vectors(vectors).float(), targets
            )
            loss += self.settings.rehearsal * replay_loss / self.settings.training.batch_size
        return loss

    def finalize(self) -> None:
        by_label = defaultdict[int, list[int]](list)
        for window in torch.randperm(len(self._text_indices)).tolist():
            for label in self.labels[self._text_indices[window]]:
                by_label[label].append(window)
        max_windows = min(SAMPLES_PER_LABEL, -(-MAX_PROBE_WINDOWS // len(by_label)))
        indices = np.array(
            [window for windows in by_label.values() for window in windows[:max_windows]]
        )
        vectors = torch.split(
            self._encode_windows(indices),
            [len(windows[:max_windows]) for windows in by_label.values()],
        )
        for label, label_vectors in zip(by_label, vectors, strict=True):
            self.network.typical[label] = label_vectors.mean(dim=0)

    def get_sample_inputs(self) -> Arrays:
        return self._splitter.build_inputs(
            np.zeros(4, np.int64), np.array([0, 0]), np.array([4, 2])
        )

    def _load_base_model(self, base_model: ModelFile, base_labels: Ints) -> None:
        """Load the weights of `base_model`, whose labels now have the indices `base_labels`.

        If the data lacks some of these labels, only the head is trained, with replay. A replay
        vector is the label's prototype plus a within-class residual of the new texts' vectors.
        """
        network = self.network
        load_resized_weights(
            network, base_model.arrays, {f"head.{len(network.head) - 1}": [base_labels]}
        )
        network.centre[:] = torch.tensor(base_model.arrays["centre"])
        network.typical[base_labels] = torch.tensor(dequantize(base_model.arrays, "typical"))
        new_labels = sorted(set(range(self.label_count)).difference(base_labels.tolist()))
        absent_labels = sorted(set(base_labels.tolist()).difference(*self.labels))
        if absent_labels:
            log.info("The data lacks some of the base model's labels, so the encoder is frozen.")
        if not (new_labels or absent_labels or self.settings.pretrained.frozen):
            return
        vectors, targets = self._encode_sample(
            cache=bool(absent_labels) or self.settings.pretrained.frozen
        )
        if absent_labels and self.settings.rehearsal:
            means = targets.T @ vectors / targets.sum(dim=0).clamp(min=1e-6)[:, None]
            residuals = vectors - means[targets.argmax(dim=1)]
            replay_vectors = network.typical[absent_labels].repeat(
                max(SAMPLES_PER_LABEL, len(vectors) // len(absent_labels)), 1
            )
            replay_vectors += residuals[torch.randint(len(residuals), (len(replay_vectors),))]
            logits = network.classify_vectors(replay_vectors).detach()
            logits[:, new_labels] = MASK_VALUE
            self._replay_samples = (
                replay_vectors,
                logits.sigmoid() if self.multi_label else logits.softmax(dim=1),
            )
            vectors, targets = (
                torch.cat([vectors, replay_vectors]),
                torch.cat([targets, self._replay_samples[1]]),
            )
        if new_labels:
            self._fit_head(vectors, targets, new_labels)

    def _encode_sample(self, *, cache: bool) -> tuple[Tensor, Tensor]:
        """Return the vectors and targets of sampled windows. If `cache`, encode and keep all."""
        indices = np.arange(len(self._text_indices))
        indices = indices if cache else torch.randperm(len(indices)).numpy()[:MAX_PROBE_WINDOWS]
        vectors = self._encode_windows(indices)
        self._cached_vectors = vectors if cache else None
        return vectors, self.build_targets(self._text_indices[indices])

    def _encode_windows(self, indices: Ints) -> Tensor:
        if self._cached_vectors is not None:
            return self._cached_vectors[indices]
        windows = self._splitter, self._ids, self._starts[indices], self._lengths[indices]
        return encode_windows(
            self.network, self.network.encode_pooled, *windows, self.settings.training
        )

    def _fit_head(self, vectors: Tensor, targets: Tensor, labels: Sequence[int]) -> None:
        """Fit the last layer's rows for `labels` by logistic regression, with L-BFGS."""
        *hidden_layers, layer = self.network.head.eval()
        assert isinstance(layer, nn.Linear)
        inputs = nn.Sequential(*hidden_layers)(self.network.standardize_vectors(vectors)).detach()
        rows, fixed_logits = torch.tensor(labels), layer(inputs).detach()
        weight = torch.zeros(len(rows), inputs.shape[1], requires_grad=True)
        bias = (targets.sum(dim=0)[rows] + 1).div(len(targets)).log().requires_grad_()
        optimizer = torch.optim.LBFGS([weight, bias], max_iter=60, line_search_fn="strong_wolfe")

        def compute_objective() -> Tensor:
            optimizer.zero_grad()
            logits = fixed_logits.index_copy(1, rows, inputs @ weight.T + bias)
            total = self.compute_cross_entropy(logits, targets) + L2_PENALTY * weight.square().sum()
            (mean := total / len(inputs)).backward()  # type: ignore[no-untyped-call]
            return mean.detach()

        optimizer.step(compute_objective)  # type: ignore[no-untyped-call]
        layer.weight.data[rows], layer.bias.data[rows] = weight.data, bias.data
