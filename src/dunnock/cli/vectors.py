"""`dunnock vectors`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import dunnock
from dunnock.cli.align import align
from dunnock.cli.options import AsJson, Threads
from dunnock.cli.printing import build_size_row, print_json, print_line, print_table
from dunnock.cli.streams import Destination, Force, Output, Texts, resolve_input
from dunnock.core.errors import SettingsError
from dunnock.core.messages import log

if TYPE_CHECKING:
    from dunnock.tasks.vectors.predictor import Neighbour

app = Typer(no_args_is_help=True, help="Query, plot, import or align word vectors (embeddings).")

Vectors = Annotated[
    str, Argument(metavar="VECTORS", help="A .dunnock file, or a word2vec or GloVe file.")
]
Count = Annotated[int, Option("--top-k", metavar="K", min=1, help="Number of words to return.")]


@app.command()
def neighbours(
    vectors: Vectors,
    words: Annotated[
        list[str], Argument(metavar="WORD...", help="Query words, or phrases in quotes.")
    ],
    count: Count = 10,
    as_json: AsJson = False,
    threads: Threads = None,
) -> None:
    """List the nearest neighbours of each word."""
    results = dunnock.load_vectors(vectors, threads=threads).neighbours_of(words, count)
    _print_neighbours(dict(zip(words, results, strict=True)), as_json)


@app.command()
def similarity(vectors: Vectors, one: str, other: str) -> None:
    """Print the cosine similarity of two words or texts."""
    print_line(f"{dunnock.load_vectors(vectors).similarity(one, other):.4f}")


@app.command()
def analogy(
    vectors: Vectors, one: str, other: str, third: str, count: Count = 10, as_json: AsJson = False
) -> None:
    """Solve an analogy: ONE is to OTHER as THIRD is to what? Try: man king woman."""
    results = dunnock.load_vectors(vectors).analogy(one, other, third, count)
    _print_neighbours({f"{other} - {one} + {third}": results}, as_json)


@app.command()
def sentences(
    vectors: Vectors,
    file: Annotated[str | None, Argument(metavar="[FILE]", help="- for standard input.")] = None,
    texts: Texts = None,
    output: Output = None,
    force: Force = False,
    threads: Threads = None,
) -> None:
    """Write sentence embeddings, as `predict` does: the weighted mean of the word vectors."""
    from dunnock.formats.options import ReadOptions
    from dunnock.workflows.output_kinds import get_prediction_kind
    from dunnock.workflows.predict.job import PredictionJob

    source = resolve_input(file, texts)
    model = dunnock.load_vectors(vectors, threads=threads)
    kind = get_prediction_kind(model, "jsonl")
    destination = Destination(output, None, ("jsonl", "csv"), [vectors, source], kind, force=force)
    prediction = PredictionJob(model.file.manifest, ReadOptions(), {}, destination.format)
    destination.write(filter(None, prediction.run(model, [source])))


@app.command()
def plot(
    vectors: Vectors,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.html", help="Output page.")],
    words: Annotated[
        list[str] | None,
        Argument(metavar="[WORD]...", help="Words to plot. Default: 200 frequent words."),
    ] = None,
    count: Annotated[
        int, Option("--top-k", metavar="K", min=0, max=100, help="Nearest neighbours per word.")
    ] = 8,
    force: Force = False,
) -> None:
    """Plot words and their nearest neighbours in two dimensions."""
    from dunnock.core.files import atomic_write, check_output
    from dunnock.workflows.output_kinds import REPORT_KIND
    from dunnock.workflows.vector_files import render_word_plot

    if output.suffix.lower() in (".png", ".svg", ".pdf", ".jpg"):
        raise SettingsError(f"The plot is a web page. Name it {output.with_suffix('.html')}.")
    check_output(output, [vectors], REPORT_KIND, force=force)
    page = render_word_plot(dunnock.load_vectors(vectors), words or [], count, Path(vectors).name)
    with atomic_write(output) as stream:
        stream.write(page.encode(errors="replace"))
    log.info("Wrote %s.", output)


@app.command("import")
def import_(
    file: Annotated[str, Argument(metavar="FILE", help="word2vec, text or binary; or GloVe.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Output model file.")],
    most: Annotated[
        int | None, Option(metavar="N", min=1, help="Import only the first N words.")
    ] = None,
    int8: Annotated[bool, Option("--int8/--float32", help="Storage precision.")] = True,
    force: Force = False,
) -> None:
    """Convert word2vec or GloVe vectors to a model file, which loads without parsing."""
    from dunnock.core.files import check_output
    from dunnock.runtime.model_file import MODEL_KIND, is_model_name

    if is_model_name(file):
        raise SettingsError(f"{file} is a model file already. Give a word2vec or GloVe file.")
    check_output(output, [file], MODEL_KIND, force=force)
    model = dunnock.load_vectors(file, most=most, int8=int8)
    model.save(output, force=force)
    print_table(
        [
            ("Saved", output),
            build_size_row(output.stat().st_size, model.file.manifest.kept_in_float),
        ]
    )


app.command()(align)


def _print_neighbours(results: dict[str, list[Neighbour]], as_json: bool) -> None:
    if as_json:
        print_json(
            {
                query: [neighbour._asdict() for neighbour in ranked]
                for query, ranked in results.items()
            }
        )
        return
    print_table(
        [
            ("" if rank else query, word, f"{similarity:.3f}")
            for query, ranked in results.items()
            for rank, (word, similarity) in enumerate(ranked)
        ],
        "<<>",
    )
