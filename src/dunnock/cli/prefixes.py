"""`dunnock prefixes`."""

from typing import Annotated, Any

from typer import Option

import dunnock
from dunnock.cli.options import LABELLED_OPTION_NAMES, Data, Threads, with_shared_options
from dunnock.cli.streams import Destination, Force, Output


@with_shared_options(LABELLED_OPTION_NAMES)
def prefixes(
    data: Data,
    completer: Annotated[
        str,
        Option(
            metavar="MODEL",
            help="Language model: an lm model, or one such as distilbert/distilgpt2.",
        ),
    ],
    judge: Annotated[
        str, Option(metavar="MODEL", help="A correction model for complete sentences.")
    ],
    output: Output = None,
    force: Force = False,
    seed: Annotated[int, Option(metavar="N", help="Random seed for the truncation points.")] = 0,
    threads: Threads = None,
    **reading: Any,
) -> None:
    """Generate training pairs of incomplete sentences, for `train correct`."""
    from dunnock.formats.options import build_read_options
    from dunnock.tasks.task import TASKS
    from dunnock.workflows.output_kinds import PAIRS_KIND
    from dunnock.workflows.prefixes import generate_prefix_pairs, load_completer
    from dunnock.workflows.sources import collect_examples, normalize_sources, read_datasets

    sources = normalize_sources(data)
    inputs = [*sources, completer, judge]
    destination = Destination(output, None, ["jsonl"], inputs, PAIRS_KIND, force=force)
    models = load_completer(completer, threads), dunnock.load(judge, threads=threads)
    pairs = collect_examples(
        read_datasets(TASKS["correct"](), sources, build_read_options(**reading))
    )
    destination.write(
        [{"source": source, "target": target} for source, target in batch]
        for batch in generate_prefix_pairs(pairs, *models, seed)
    )
