"""Training inputs: the sources that the user names, and the data read from them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from dunnock.config.task_settings import TaskSettings
from dunnock.core.errors import SettingsError
from dunnock.formats.examples import Dataset, Example, TextExample
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.formats.unlabelled import read_unlabelled
from dunnock.runtime.manifest import DataRecord, Manifest
from dunnock.runtime.model import Model
from dunnock.tasks.capabilities import FineTunable, JointlyReadable, Reversible
from dunnock.tasks.task import Task
from dunnock.text.language import is_english
from dunnock.workflows.distill.pseudo_labeling import AnyTeacher, create_pseudo_labeler
from dunnock.workflows.distill.teachers import TeacherConfig
from dunnock.workflows.sources import collect_examples, create_data_record, read_datasets
from dunnock.workflows.train import fine_tuning
from dunnock.workflows.train.manifest_builder import (
    DatasetsByRole,
    build_data_manifest,
    get_saved_options,
)
from dunnock.workflows.train.provenance import create_call_record
from dunnock.workflows.train.streaming import ShardedDataset


@dataclass(frozen=True)
class TrainingSources:
    labelled: Mapping[str, list[Source]]
    """Sources by role: "train", "dev" and "rehearse"."""
    options: ReadOptions
    from_model: object
    teacher: AnyTeacher | None
    unlabelled: list[Source]
    unlabelled_column: str | None
    labels: Mapping[str, str] | None

    def __post_init__(self) -> None:
        if self.teacher is None and (self.unlabelled or self.labels is not None):
            raise SettingsError(
                "unlabelled (--unlabelled) and labels (--labels) require teacher. Add "
                "--teacher MODEL."
            )

    def get_protected_inputs(self) -> list[object]:
        return [*chain(*self.labelled.values()), *self.unlabelled, self.teacher]

    def to_call_record(self) -> dict[str, Any]:
        models: dict[str, list[Any]] = {"from_model": [self.from_model], "teacher": [self.teacher]}
        return create_call_record(
            {**self.labelled, **models, "unlabelled": self.unlabelled},
            labels=self.labels,
            unlabelled_column=self.unlabelled_column,
            **self.options.model_dump(mode="json", exclude_defaults=True),
        )

    def load_data(
        self,
        task_name: str,
        task: Task[Any, Any, Any],
        base_model: Model[Any] | None,
        settings: TaskSettings,
        spill_directory: Path,
    ) -> TrainingData:
        base_manifest = base_model.file.manifest if base_model else None
        if self.teacher is not None and not self.unlabelled and task.has_unique_target:
            raise SettingsError(
                "teacher requires unlabelled texts for this task. Add --unlabelled DATA."
            )
        if isinstance(task, JointlyReadable):
            datasets = {
                role: task.read_jointly(sources, self.options) if sources or role == "train" else []
                for role, sources in self.labelled.items()
            }
            return TrainingData(task_name, task, self, None, datasets, [], None, {})
        stream = ShardedDataset.create_if_needed(
            task.group_sources(self.labelled["train"], self.options), settings, spill_directory
        )
        datasets = self._read_labelled(task, base_manifest, stream)
        annotated = [*datasets["train"], *datasets["dev"]]
        originals = (
            fine_tuning.impute_annotations(task, base_model, annotated)
            if base_model and isinstance(task, FineTunable)
            else {}
        )
        saved_options = get_saved_options(datasets, base_manifest)
        unlabelled = [
            read_unlabelled(source, self.options, saved_options, self.unlabelled_column)
            for source in self.unlabelled
        ]
        return TrainingData(
            task_name, task, self, base_manifest, datasets, unlabelled, stream, originals
        )

    def _read_labelled(
        self,
        task: Task[Any, Any, Any],
        base_manifest: Manifest | None,
        stream: ShardedDataset | None,
    ) -> DatasetsByRole:
        saved_options = ReadOptions.build(base_manifest.reading) if base_manifest else None
        # Label rules may be meant for the teacher, so they need not match this data.
        if self.teacher is not None and not base_manifest:
            saved_options = ReadOptions(label_map=self.options.label_map)
        known_labels, datasets = (
            list(base_manifest.labels if base_manifest else []),
            DatasetsByRole(),
        )
        for role, sources in self.labelled.items():
            datasets[role], sources = (
                [],
                [*stream.sources] if stream and role == "train" else sources,
            )
            if sources or (role == "train" and self.teacher is None):
                datasets[role] = read_datasets(
                    task, sources, self.options, saved_options, known_labels=known_labels
                )
            if sources and role == "train":
                if stream:
                    stream.scan_shards(task, datasets[role], self.options, known_labels)
                saved_options = datasets[role][0].options
                known_labels += sorted(
                    {
                        label
                        for example in collect_examples(datasets[role])
                        for label in task.get_labels(example)
                    }
                )
        return datasets


@dataclass
class TrainingData:
    task_name: str
    task: Task[Any, Any, Any]
    sources: TrainingSources
    base_manifest: Manifest | None
    datasets: DatasetsByRole
    unlabelled: list[Dataset[TextExample]]
    stream: ShardedDataset | None
    originals: Mapping[int, Example[Any]]
    """See `RunScorer.originals`."""
    pseudo_examples: list[Any] = field(default_factory=list)
    _teacher_labels: list[str] = field(default_factory=list)
    _teacher_records: list[DataRecord] = field(default_factory=list)
    _forced_settings: dict[str, Any] = field(default_factory=dict)
    """Settings that the teacher determines."""

    def get_examples(self, *roles: str) -> list[Any]:
        return collect_examples(dataset for role in roles for dataset in self.datasets[role])

    def get_traits(self) -> dict[str, bool]:
        """Return the data properties that presets can test before `Task.infer_metadata` runs."""
        texts = [
            example.text
            for example in (*self.get_examples("train"), *collect_examples(self.unlabelled))
            if isinstance(example, TextExample)
        ]
        return {"english": is_english(texts), "taught": self.sources.teacher is not None}

    def add_pseudo_labels(
        self, teacher: AnyTeacher, settings: TaskSettings, threads: int, cache_directory: Path
    ) -> None:
        """The teacher's labels must match the training data, else the base model, else dev."""
        task, sources = self.task, self.sources
        reference_manifest = (
            self.build_manifest(settings) if self.datasets["train"] else self.base_manifest
        )
        gold_counts = (
            fine_tuning.get_label_counts(reference_manifest)
            if reference_manifest
            else Counter[str]()
        )
        dev_counts = Counter(
            label for example in self.get_examples("dev") for label in task.get_labels(example)
        )
        multi_label = (
            reference_manifest.details if reference_manifest else settings.model_dump()
        ).get("multi_label")
        teacher_config = TeacherConfig(self.task_name, multi_label, settings, threads)
        label_options = sources.options.with_defaults(
            get_saved_options(self.datasets, self.base_manifest)
        )
        labeler = create_pseudo_labeler(
            teacher, teacher_config, sources.labels, gold_counts, dev_counts, label_options
        )
        if self.unlabelled:
            unlabelled, labelled = (
                collect_examples(self.unlabelled),
                self.get_examples(*self.datasets),
            )
        elif self.datasets["train"] and not settings.teaching.backwards:
            # The teacher's targets for the training texts are easier to learn than human ones.
            unlabelled, labelled = self.get_examples("train"), self.get_examples("dev")
        else:
            raise SettingsError("teacher has no text to label. Add --unlabelled DATA.")
        if settings.teaching.backwards:
            if not isinstance(task, Reversible):
                raise SettingsError(
                    "teaching.backwards applies only to translation. Remove the setting."
                )
            pseudo_examples = labeler.create_examples(
                unlabelled, list(map(task.reverse_example, labelled)), cache_directory
            )
            self.pseudo_examples = list(map(task.reverse_example, pseudo_examples))
        else:
            self.pseudo_examples = labeler.create_examples(unlabelled, labelled, cache_directory)
        self._teacher_labels = labeler.labels
        self._teacher_records = [
            labeler.record,
            *(create_data_record(dataset, "unlabelled") for dataset in self.unlabelled),
        ]
        self._forced_settings = {"multi_label": True} if labeler.teacher.multi_label else {}

    def build_manifest(self, settings: TaskSettings) -> Manifest:
        settings = settings.model_copy(update=self._forced_settings)
        manifest = build_data_manifest(
            self.task_name,
            self.task,
            self.datasets,
            settings,
            self.base_manifest,
            self.pseudo_examples,
            self._teacher_labels,
            self.stream,
        )
        manifest.data.extend(self._teacher_records)
        return manifest
