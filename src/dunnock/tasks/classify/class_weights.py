"""Class weights, applied to the calibrated probabilities to match the optimum of a weighted loss.

Weighting the loss itself has little effect when the model reaches near-zero training loss.
"""

import numpy as np

from dunnock.core.arrays import Floats
from dunnock.core.errors import SettingsError, format_suggestion
from dunnock.runtime.manifest import Manifest
from dunnock.tasks.classify.settings import ClassifySettings


def compute_log_class_weights(settings: ClassifySettings, manifest: Manifest) -> Floats:
    class_weights, labels = settings.class_weights, manifest.labels
    if class_weights == "balanced":
        counts = np.array(manifest.label_counts)
        return np.array(np.log(counts.mean() / counts), np.float32)
    weights = class_weights if isinstance(class_weights, dict) else {}
    for label in weights.keys() - labels:
        raise SettingsError(
            f"class_weights: there is no label {label!r}. {format_suggestion(label, labels)}"
        )
    return np.log([weights.get(label, 1) for label in labels], dtype=np.float32)
