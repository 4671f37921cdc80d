"""Build the manifest fields that describe a model's training inputs."""

import platform
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dunnock.config.task_settings import PretrainedSettings, TaskSettings
from dunnock.core.errors import DataError
from dunnock.core.files import compute_sha256
from dunnock.core.messages import log
from dunnock.core.version import VERSION
from dunnock.datasets.download import locate_source
from dunnock.datasets.hub import compute_fingerprint, fetch_model
from dunnock.formats.examples import Dataset, Example
from dunnock.formats.options import ReadOptions
from dunnock.runtime.manifest import DataRecord, Manifest
from dunnock.runtime.model_file import find_model, is_model_name
from dunnock.tasks.task import Task
from dunnock.workflows.sources import collect_examples, create_data_record
from dunnock.workflows.train import fine_tuning
from dunnock.workflows.train.streaming import ShardedDataset

DatasetsByRole = dict[str, list[Dataset[Any]]]
"""The keys are "train", "dev" and "rehearse"."""

_RECORDED_PACKAGES = ("torch", "onnx", "onnxruntime", "numpy", "numba")


def build_data_manifest(
    task_name: str,
    task: Task[Any, Any, Any],
    datasets: DatasetsByRole,
    task_settings: TaskSettings,
    base_manifest: Manifest | None,
    pseudo_examples: Sequence[Example[Any]] = (),
    teacher_labels: Sequence[str] = (),
    stream: ShardedDataset | None = None,
) -> Manifest:
    """`teacher_labels` may include labels that none of the `pseudo_examples` has."""
    first_dataset = next(iter(datasets["train"]), None)
    examples = [*collect_examples([*datasets["train"], *datasets["rehearse"]]), *pseudo_examples]
    if first_dataset and not any(example.compute_duplicate_key() for example in examples):
        raise DataError(f"{first_dataset.name} has no text. Set text_columns (--text-column).")
    counts = Counter(label for example in examples for label in task.get_labels(example))
    counts += fine_tuning.get_label_counts(base_manifest) if base_manifest else Counter()
    counts = counts + (stream.label_counts if stream else Counter()) | Counter(teacher_labels)
    records = [
        create_data_record(dataset, role)
        for role, role_datasets in datasets.items()
        for dataset in role_datasets
    ]
    records[: len(stream.records) if stream else 0] = stream.records if stream else []
    for record in base_manifest.data if base_manifest else ():
        role = "earlier dev" if record.role.endswith("dev") else "earlier"
        records.append(record.model_copy(update={"role": role}))
    saved_options = get_saved_options(datasets, base_manifest) or ReadOptions()
    return Manifest(
        task=task_name,
        labels=sorted(counts),
        label_counts=[counts[label] for label in sorted(counts)],
        details=task.infer_metadata(
            examples, task_settings, base_manifest.details if base_manifest else {}
        ),
        reading=saved_options.model_dump(mode="json", exclude_defaults=True),
        data=records,
        versions=get_versions(*_RECORDED_PACKAGES),
    )


def get_versions(*packages: str) -> dict[str, str]:
    core_versions = {"dunnock": VERSION, "python": platform.python_version()}
    return core_versions | {package: version(package) for package in packages}


def get_saved_options(
    datasets: DatasetsByRole, base_manifest: Manifest | None
) -> ReadOptions | None:
    """Return the read options of the first labelled dataset, or else of the base model."""
    base_options = ReadOptions.build(base_manifest.reading) if base_manifest else None
    return next(
        (dataset.options for role_datasets in datasets.values() for dataset in role_datasets),
        base_options,
    )


def get_auxiliary_records(task_settings: TaskSettings) -> list[DataRecord]:
    """Hash the files that the settings name, so that a run does not resume if one changed."""
    settings, records = task_settings.model_dump(), []
    vectors, pretrained = settings.get("vectors", {}), settings.get("pretrained", {})
    for role, name in (("vectors", vectors.get("file")), ("gazetteer", settings.get("gazetteer"))):
        if name:
            path = Path(locate_source(name))
            records.append(DataRecord(name=path.name, role=role, sha256=compute_sha256(path)))
    for name in filter(None, (pretrained.get("model"), vectors.get("encoder"))):
        log.info("The pretrained encoder is %s.", name)
        is_dunnock_model = is_model_name(name)
        digest = (
            compute_sha256(find_model(name))
            if is_dunnock_model
            else compute_fingerprint(fetch_model(name))
        )
        from dunnock.training.encoders import describe_encoder

        # Fail early if it is unsupported.
        describe_encoder(PretrainedSettings(model=name))
        records.append(DataRecord(name=Path(name).name, role="encoder", sha256=digest))
    return records
