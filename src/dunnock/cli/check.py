"""`dunnock check`."""

from typing import Any

import dunnock
from dunnock.cli.options import LABELLED_OPTION_NAMES, AsJson, Data, Task, with_shared_options
from dunnock.cli.printing import print_json, print_line
from dunnock.core.messages import format_count, format_truncated_list


@with_shared_options(LABELLED_OPTION_NAMES)
def check(task: Task, data: Data, as_json: AsJson = False, **reading: Any) -> None:
    """Validate data: find duplicates, label conflicts, rare labels and train/test overlap."""
    report = dunnock.check(task, *data, **reading)
    if as_json:
        findings = [
            finding._asdict() | {"places": list(map(str, finding.places))}
            for finding in report.findings
        ]
        print_json({"examples": report.examples, "labels": report.labels, "findings": findings})
        return
    labels = format_truncated_list(
        [f"{label} ({count:,})" for label, count in report.labels.items()], 10
    )
    label_summary = f", {format_count(len(report.labels), 'label')}: {labels}" if labels else ""
    print_line(format_count(report.examples, "example") + label_summary)
    for finding in report.findings:
        print_line(f"{finding.kind.capitalize()}: {finding}")
    if not report.findings:
        print_line("Nothing looks wrong.")
