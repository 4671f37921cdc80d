"""Label Studio's JSON export, and its flat exports: JSON-MIN, CSV and TSV."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.columns import find_column
from dunnock.formats.tables.rows import Cells, to_string

_UNANNOTATED_TASK_KEYS = {"id", "data", "meta", "predictions"}
_METADATA_COLUMNS = ("annotator", "created_at", "updated_at", "lead_time", "agreement")


def is_task(cells: Cells) -> bool:
    """Whether `cells` is a record of the full JSON export."""
    return isinstance(cells.get("data"), dict) and (
        "annotations" in cells or "completions" in cells or cells.keys() <= _UNANNOTATED_TASK_KEYS
    )


def flatten_spans(cells: Cells) -> Cells:
    """Return a task's data with `spans`, which is None if the task has no annotation."""
    if not is_task(cells):
        return cells
    if (results := _get_results(cells)) is None:
        return {**cells["data"], "spans": None}
    values = [result["value"] for result in results]
    spans = [value for value in values if "labels" in value]
    # A region with no label is kept, so that it is reported. Per-region comments repeat offsets.
    starts = {str(span.get("start")) for span in spans}
    spans += [value for value in values if "start" in value and str(value["start"]) not in starts]
    return {**cells["data"], "spans": spans}


def flatten_choices(records: Sequence[Cells]) -> tuple[list[Cells], list[str]]:
    """Return the tasks' data with a column for each classification control, and those columns."""
    choices = [_get_choices_by_control(cells) if is_task(cells) else {} for cells in records]
    controls = dict.fromkeys(control for task_choices in choices for control in task_choices)
    flat_records = [
        cells["data"] | controls | task_choices if is_task(cells) else cells
        for cells, task_choices in zip(records, choices, strict=True)
    ]
    return flat_records, list(controls)


def get_choices(value: Any) -> list[Any] | None:
    """Return the labels of a Choices, Taxonomy or Rating control, or None for any other `value`."""
    match value:
        case {"start": _}:
            return None
        case {"choices": list(choices)} | {"taxonomy": list(choices)}:
            return ["/".join(map(to_string, x)) if isinstance(x, list) else x for x in choices]
        case {"rating": int(rating)} if len(value) == 1:
            return [rating]
        case [dict(only_value)]:
            return get_choices(only_value)
    return None


def is_flat_annotation(cells: Cells) -> bool:
    """Whether `cells` is a submitted annotation in a flat export, which omits empty results."""
    return "id" in cells and bool(to_string(cells.get("annotation_id")))


def select_flat_annotations(
    rows: Iterable[tuple[int, Cells]],
    options: ReadOptions,
    warn: Callable[[int, str], None],
) -> Iterator[tuple[int, Cells]]:
    """Keep each task's first annotation, without the metadata that could pass for labels."""
    requested_columns = [*options.label_column, options.group_column or ""]
    annotation_ids: dict[tuple[str, int], Any] = {}
    for line, cells in rows:
        if "annotation_id" in cells and "annotator" in cells and "id" in cells:
            # Task ids repeat in concatenated exports.
            task_key = to_string(cells["id"]), hash(to_string(cells.get("text")))
            first_id = annotation_ids.setdefault(task_key, cells["annotation_id"])
            if first_id != cells["annotation_id"]:
                warn(line, "skipped {} with a further annotation of the same task")
                continue
            cells = {
                name: cell
                for name, cell in cells.items()
                if name not in _METADATA_COLUMNS or find_column(name, requested_columns)
            }
        yield line, cells


def _get_choices_by_control(task: Cells) -> Cells:
    return {
        to_string(result.get("from_name")) or "label": choices
        for result in _get_results(task) or ()
        if (choices := get_choices(result["value"])) is not None
    }


def _get_results(task: Cells) -> list[Cells] | None:
    """Return the results of the ground truth, or else of the first submitted annotation."""
    annotations = _filter_dicts(task.get("annotations") or task.get("completions"))
    submitted = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    if not submitted:
        return None
    selected = max(submitted, key=lambda annotation: bool(annotation.get("ground_truth")))
    results = _filter_dicts(selected.get("result"))
    return [result for result in results if isinstance(result.get("value"), dict)]


def _filter_dicts(items: Any) -> list[Cells]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
