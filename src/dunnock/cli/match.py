"""`dunnock match`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from dunnock.cli.options import UNLABELLED_OPTION_NAMES, Threads, with_shared_options
from dunnock.cli.streams import Destination, Force, Output, Texts, is_stdout, resolve_input


@with_shared_options(UNLABELLED_OPTION_NAMES)
def match(
    pattern: Annotated[
        str, Argument(metavar="PATTERN", help="Such as '{lemma:buy} >obj {}=what', in quotes.")
    ],
    file: Annotated[
        str | None,
        Argument(
            metavar="[FILE]", help="Text lines, a table, CoNLL-U or a directory; - for stdin."
        ),
    ] = None,
    texts: Texts = None,
    model: Annotated[
        str,
        Option("--model", metavar="MODEL", help="The parser model. Not needed for CoNLL-U input."),
    ] = "en",
    output: Output = None,
    force: Force = False,
    output_format: Annotated[
        Literal["text", "jsonl", "csv"] | None,
        Option("--format", help="Output format. Default: text, unless -o ends in .jsonl or .csv."),
    ] = None,
    threads: Threads = None,
    **reading: Any,
) -> None:
    """Search text with a token sequence or dependency tree pattern."""
    from dunnock.cli.directories import check_outside, list_inputs
    from dunnock.formats.options import build_read_options
    from dunnock.matching.pattern import Pattern
    from dunnock.workflows.match import generate_match_records, read_files, read_input_docs
    from dunnock.workflows.output_kinds import MATCHES_KIND

    compiled, source, options = (
        Pattern(pattern),
        resolve_input(file, texts),
        build_read_options(**reading),
    )
    if output and not is_stdout(output) and isinstance(source, str) and Path(source).is_dir():
        check_outside(output, Path(source))
    formats = ["text", "jsonl", "csv"]
    destination = Destination(
        output, output_format, formats, [source, model], MATCHES_KIND, force=force
    )
    if isinstance(source, str) and Path(source).is_dir() and not options.documents:
        files = list_inputs(Path(source), skip_empty=True)
        entries = read_files(files, options, model, threads)
    else:
        entries = read_input_docs(source, options, model, threads)
    destination.write(generate_match_records(compiled, entries, destination.format))
