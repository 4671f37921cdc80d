"""`dunnock corrupt`."""

from typing import Annotated, Any

from typer import Argument, Option

from dunnock.cli.options import with_shared_options
from dunnock.cli.streams import Destination, Force, Output


@with_shared_options(("text_columns", "header", "encoding", "input_format", "sheet"))
def corrupt(
    texts: Annotated[
        list[str],
        Argument(metavar="TEXT...", help="Files of correct text, one sentence per line or row."),
    ],
    like: Annotated[
        list[str] | None,
        Option(metavar="PAIRS", help="Real correction pairs whose errors are reproduced too."),
    ] = None,
    rate: Annotated[float, Option(metavar="R", help="Error rate per word.")] = 0.1,
    seed: Annotated[int, Option(metavar="N", help="Random seed.")] = 0,
    output: Output = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Inject synthetic errors into text to generate training pairs."""
    from dunnock.formats.options import build_read_options
    from dunnock.workflows.corrupt import generate_error_pairs
    from dunnock.workflows.output_kinds import PAIRS_KIND

    inputs = [*texts, *(like or ())]
    destination = Destination(output, None, ["jsonl", "csv"], inputs, PAIRS_KIND, force=force)
    options = build_read_options(**reading)
    destination.write(generate_error_pairs(texts, options, like=like or (), rate=rate, seed=seed))
