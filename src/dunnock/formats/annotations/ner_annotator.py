"""NER Annotator's export: one JSON object with `classes` and all the `annotations`."""

from collections.abc import Iterable, Iterator

from dunnock.formats.tables.rows import Cells


def expand_annotations(rows: Iterable[tuple[int, Cells]]) -> Iterator[tuple[int, Cells]]:
    """Yield a record for each annotation, numbered from 1. A text that was skipped is `null`."""
    for line, cells in rows:
        if "classes" not in cells or not isinstance(cells.get("annotations"), list):
            yield line, cells
            continue
        for number, annotation in enumerate(cells["annotations"], 1):
            match annotation:
                case [text, {"entities": spans}]:
                    yield number, {"text": text, "entities": spans}
                case _:
                    yield number, {"text": None, "entities": None}
