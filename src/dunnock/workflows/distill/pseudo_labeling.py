"""Distillation for any task: a teacher pseudo-labels raw text for the student to train on."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from dunnock.core.errors import DataError, SettingsError
from dunnock.core.messages import format_count, format_truncated_list, log
from dunnock.formats.examples import Example, SourceLocation, TextExample
from dunnock.formats.labels import LabelRules
from dunnock.formats.options import ReadOptions
from dunnock.runtime.manifest import DataRecord
from dunnock.runtime.model import Model
from dunnock.runtime.model_file import is_model_name
from dunnock.tasks.capabilities import Distillable
from dunnock.tasks.task import TASKS
from dunnock.workflows.distill.teachers import ModelTeacher, PatternTeacher, Teacher, TeacherConfig
from dunnock.workflows.loading import load, locate_model

AnyTeacher = Model[Any] | str | PathLike[str]
Labels = str | Iterable[str] | Mapping[str, str]
MAX_REPEATS = 10
_FILE_EXTENSIONS = (".dunnock", ".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx", ".gz")


@dataclass
class PseudoLabeler:
    """A validated teacher with its label map."""

    task_name: str
    teacher: Teacher
    label_map: Mapping[str, str]
    """Maps each teacher label that the student learns to the student's name for it."""

    @property
    def record(self) -> DataRecord:
        digest = hashlib.sha256(json.dumps(self.teacher.identity).encode()).hexdigest()
        return DataRecord(name=self.teacher.name, role="teacher", sha256=digest)

    @property
    def labels(self) -> list[str]:
        """The student's labels, including any that the teacher never ranks first."""
        return (
            []
            if TASKS[self.task_name].allows_label_mismatch
            else sorted(set(self.label_map.values()))
        )

    def create_examples(
        self, raw: Sequence[TextExample], labelled: Sequence[TextExample], cache_directory: Path
    ) -> list[Any]:
        from dunnock.workflows.distill.cache import get_pseudo_labels  # Requires the `train` extra.

        task, name, new_examples = (
            TASKS[self.task_name](),
            self.teacher.name,
            _exclude_labelled(labelled, raw),
        )
        if not new_examples:
            raise DataError(f"{raw[0].place.source} only repeats labelled texts. Give other text.")
        if len(new_examples) < len(raw):
            log.info(
                "Skipping %s as duplicates.",
                format_count(len(raw) - len(new_examples), "raw text"),
            )
        pseudo_labels = get_pseudo_labels(
            self.teacher, [example.text for example in new_examples], cache_directory
        )
        pairs = (
            pair for pair in zip(new_examples, pseudo_labels, strict=True) if pair[1] is not None
        )
        assert isinstance(task, Distillable)
        candidates = [example for pair in pairs for example in task.taught(*pair, self.label_map)]
        # A parser's sentences are new texts.
        pseudo_examples = _exclude_labelled(labelled, candidates, distinct=False)
        used_labels = {label for example in pseudo_examples for label in task.get_labels(example)}
        is_empty = not used_labels if self.teacher.labels else not pseudo_examples
        if is_empty or (len(set(map(task.get_target_key, pseudo_examples))) == 1 and not labelled):
            label_summary = (
                f"only {format_truncated_list(sorted(used_labels))}"
                if used_labels
                else "nothing to label"
            )
            raise DataError(
                f"{name} found {label_summary} in {format_count(len(new_examples), 'text')}. "
                "Give more text, or check that it is the right text."
            )
        log.info("%s gives %s.", name, format_count(len(pseudo_examples), "example"))
        if unused_labels := [label for label in self.labels if label not in used_labels]:
            log.warning(
                "%s never chose %s.", name, format_truncated_list(list(map(repr, unused_labels)))
            )
        return pseudo_examples


def create_pseudo_labeler(
    teacher: AnyTeacher,
    teacher_config: TeacherConfig,
    labels: Mapping[str, str] | None,
    gold: Counter[str],
    dev: Counter[str],
    options: ReadOptions,
) -> PseudoLabeler:
    """Load a teacher, and raise an error if its labels do not match the `gold` or `dev` data."""
    label_by_lowercase = {label.lower(): label for label in [*dev, *gold]}
    descriptions = {label: label.replace("_", " ") for label in sorted(gold or dev)}
    for label, description in (labels or {}).items():
        descriptions[label_by_lowercase.get(label.lower(), label)] = description
    loaded_teacher = _load_teacher(teacher, replace(teacher_config, descriptions=descriptions))
    if labels is not None and not loaded_teacher.takes_labels:
        raise SettingsError(
            f"{loaded_teacher.name} has labels of its own. Remove labels (--labels)."
        )
    if teacher_config.multi_label not in (None, loaded_teacher.multi_label):
        kinds = "one label a text", "several labels a text"
        raise SettingsError(
            f"{loaded_teacher.name} gives {kinds[loaded_teacher.multi_label]}, but the student "
            f"needs {kinds[not loaded_teacher.multi_label]}. "
            "Choose a teacher with the same multi_label setting."
        )
    rules, label_map = LabelRules(options), {}
    for label in loaded_teacher.labels:
        student_label = rules.map_label(
            rules.resolve_name(label, SourceLocation(loaded_teacher.name, 1))
        )
        if (teacher_config.label_format, student_label) != ("spans", "O"):
            label_map[label] = (
                student_label
                if student_label in gold
                else label_by_lowercase.setdefault(student_label.lower(), student_label)
            )
    labeler = PseudoLabeler(teacher_config.task, loaded_teacher, label_map)
    _check_labels(labeler, gold, dev)
    return labeler


def mix_examples(
    gold: Sequence[Example[Any]],
    pseudo_examples: Sequence[Example[Any]],
    gold_fraction: float,
) -> list[Example[Any]]:
    """Oversample `gold` towards `gold_fraction` of all characters."""
    gold_size, pseudo_size = (
        sum(example.get_size() for example in part) for part in (gold, pseudo_examples)
    )
    repeats = round(gold_fraction / (1 - gold_fraction) * pseudo_size / max(gold_size, 1))
    return [*gold] * min(max(repeats, 1), MAX_REPEATS) + [*pseudo_examples]


def _exclude_labelled(
    labelled: Sequence[TextExample], examples: Sequence[TextExample], *, distinct: bool = True
) -> list[TextExample]:
    """Drop texts that are in `labelled`, ignoring case and whitespace.

    Pseudo-labels must neither contradict gold data nor leak the dev set.
    """

    def get_key(example: TextExample) -> str:
        return "".join(example.text.casefold().split())

    seen, kept = set(map(get_key, labelled)), []
    for example in examples:
        if get_key(example) not in seen:
            kept.append(example)
            seen |= {get_key(example)} if distinct else set()
    return kept


def _load_teacher(teacher: AnyTeacher, teacher_config: TeacherConfig) -> Teacher:
    if isinstance(teacher, Model):
        return ModelTeacher(teacher, "The teacher", teacher_config)
    if (path := locate_model(teacher)).is_file():
        if is_model_name(path):
            return ModelTeacher(
                load(path, threads=teacher_config.threads), path.name, teacher_config
            )
        return PatternTeacher(path, teacher_config)
    if path.suffix.lower() in _FILE_EXTENSIONS:
        raise SettingsError(f"There is no file {teacher} to be the teacher. Check the path.")
    from dunnock.workflows.distill.hub_teachers import open_hub_teacher

    return open_hub_teacher(str(teacher), teacher_config)


def _check_labels(labeler: PseudoLabeler, gold: Counter[str], dev: Counter[str]) -> None:
    """Validate the label sets: the student treats a label that the teacher lacks as negative."""
    teacher, labels, expected = labeler.teacher, set(labeler.label_map.values()), gold or dev
    missing, extra = sorted(expected.keys() - labels), sorted(labels - gold.keys()) if gold else []
    if TASKS[labeler.task_name].allows_label_mismatch:
        is_compatible = sum(expected[label] for label in missing) <= 0.01 * expected.total()
    else:
        is_compatible = not extra and (not missing or (teacher.may_lack_labels and bool(gold)))
    if not is_compatible:
        differences = [f"only the data has {format_truncated_list(missing)}"] * bool(missing)
        differences += [f"only the teacher has {format_truncated_list(extra)}"] * bool(extra)
        raise DataError(
            f"{teacher.name} and the data differ in their labels: {'; '.join(differences)}. "
            "Map them with label_map (--label-map), which applies to both."
        )


def parse_label_descriptions(labels: Labels) -> dict[str, str]:
    """Parse "a,b" or a list, whose items may be LABEL=DESCRIPTION, or an equivalent dict."""
    if isinstance(labels, Mapping):
        return dict(labels)
    if isinstance(labels, str):
        is_single_label = labels.count("=") == 1 and labels.find("=") < labels.find(",")
        labels = [labels] if is_single_label else labels.split(",")
    parts = ([part.strip() for part in str(item).partition("=")] for item in labels)
    return {
        label: description or label.replace("_", " ") for label, _, description in parts if label
    }
