"""`dunnock export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import dunnock
from dunnock.cli.options import ModelPath, with_shared_options
from dunnock.cli.streams import Force
from dunnock.core.messages import log


@with_shared_options()
def export(
    model: ModelPath,
    to: Annotated[Literal["word2vec", "glove", "onnx"], Option(help="Export format.")],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Output file. For word2vec, .bin is binary; .gz compresses vectors.",
        ),
    ],
    force: Force = False,
) -> None:
    """Export word vectors to word2vec or GloVe, or a network to ONNX."""
    for path in dunnock.export(model, output, to=to, force=force):
        log.info("Wrote %s.", path)  # The export itself may be on standard output.
