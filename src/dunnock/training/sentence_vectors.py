"""Batched computation of one vector per text, without gradients."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from dunnock.config.task_settings import TrainingSettings
from dunnock.core.arrays import Ints
from dunnock.core.progress import progress_bar
from dunnock.text.ranges import batch_by_length
from dunnock.text.subwords import SubwordTokenizer
from dunnock.training.hardware import choose_device, choose_precision, use_mixed_precision

BATCH_SIZE = 1024


@torch.no_grad()
def encode_windows(
    network: nn.Module,
    encode: Callable[[Tensor, Tensor], Tensor],
    splitter: SubwordTokenizer,
    ids: Ints,
    starts: Ints,
    lengths: Ints,
    training_settings: TrainingSettings,
) -> Tensor:
    """Return `encode(subwords, attended)`, which runs `network`, for each window of `ids`."""
    device, groups, vectors = (
        choose_device(training_settings),
        batch_by_length(lengths + 2, BATCH_SIZE, BATCH_SIZE),
        [],
    )
    network.to(device).eval()
    precision = choose_precision(training_settings, device)
    with use_mixed_precision(device, precision), progress_bar("Reading") as update_progress:
        for group in groups:
            rows = splitter.build_inputs(ids, starts[group], lengths[group]).values()
            vectors.append(
                encode(*(torch.as_tensor(array, device=device) for array in rows)).float().cpu()
            )
            update_progress(len(vectors), len(groups), "")
    network.cpu()
    return torch.cat(vectors)[np.argsort(np.concatenate(groups))]
