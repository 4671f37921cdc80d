"""`dunnock vectors align`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import dunnock
from dunnock.cli.options import AsJson, with_shared_options
from dunnock.cli.printing import print_json, print_table
from dunnock.cli.streams import Destination, Force
from dunnock.core.errors import SettingsError

if TYPE_CHECKING:
    from dunnock.tasks.vectors.mapping.alignment import Alignment
    from dunnock.tasks.vectors.mapping.known_pairs import Precision

MODEL_NAMES, DICTIONARY_FILE = ("source", "target", "both"), "dictionary.csv"


@with_shared_options(("text_columns", "label_column", "header", "encoding", "sheet"))
def align(
    source: Annotated[str, Argument(metavar="A", help="A .dunnock, word2vec or GloVe file.")],
    target: Annotated[str, Argument(metavar="B", help="The same, for the target language.")],
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="DIR", help="Output directory for vectors and dictionary."
        ),
    ] = None,
    dictionary: Annotated[
        str | None,
        Option(metavar="PAIRS", help="Seed dictionary: words of A with their translations."),
    ] = None,
    identical: Annotated[
        bool, Option("--identical", help="Initialize only from identical words.")
    ] = False,
    spelling: Annotated[bool, Option(help="Use orthographic similarity.")] = True,
    test: Annotated[
        str | None, Option(metavar="PAIRS", help="Test dictionary to evaluate on.")
    ] = None,
    words: Annotated[
        int, Option(metavar="N", help="Number of most frequent words to match.")
    ] = 20_000,
    count: Annotated[
        int, Option("--top-k", metavar="K", min=1, max=100, help="Translations per word.")
    ] = 1,
    seed: Annotated[int, Option(metavar="N", help="Random seed.")] = 0,
    force: Force = False,
    as_json: AsJson = False,
    **reading: Any,
) -> None:
    """Align word vectors of two languages and induce a dictionary. Exits with 1 on failure."""
    from dunnock.workflows.align import load_dictionary

    if not output and not test:
        raise SettingsError("Name a folder for the output with -o, or a dictionary with --test.")
    if output:
        _check_output_directory(output, [source, target, dictionary, test], force=force)
    test_dictionary = load_dictionary(test, **reading) if test else None
    options: dict[str, Any] = {"identical": identical, "spelling": spelling, "words": words}
    alignment = dunnock.align(source, target, dictionary, seed=seed, **options, **reading)
    if output:
        _save_alignment(alignment, output, count, force=force)
    precision = alignment.precision(test_dictionary) if test_dictionary else None
    (_print_json if as_json else _print_summary)(alignment, precision, output)
    if not alignment.verdict.succeeded:
        raise Exit(1)


def _check_output_directory(directory: Path, inputs: list[str | None], *, force: bool) -> None:
    from dunnock.core.files import check_output
    from dunnock.runtime.model_file import MODEL_KIND
    from dunnock.workflows.output_kinds import DICTIONARY_KIND

    if directory.is_file() or directory.suffix in (".dunnock", ".csv", ".tsv", ".txt", ".vec"):
        raise SettingsError(f"{directory} names a file, and four are written. Name a folder.")
    if not directory.is_dir():
        check_output(directory, [])
        return
    for name in MODEL_NAMES:
        check_output(directory / f"{name}.dunnock", inputs, MODEL_KIND, force=force)
    check_output(directory / DICTIONARY_FILE, inputs, DICTIONARY_KIND, force=force)


def _save_alignment(alignment: Alignment, directory: Path, count: int, *, force: bool) -> None:
    from dunnock.workflows.output_kinds import DICTIONARY_KIND

    records = [
        {"source": word, "target": translation, "score": round(score, 2)}
        for word, translations in alignment.dictionary(count).items()
        for translation, score in translations
    ]
    directory.mkdir(exist_ok=True)
    for name in MODEL_NAMES:
        getattr(alignment, name).save(directory / f"{name}.dunnock", force=force)
    Destination(
        directory / DICTIONARY_FILE, "csv", ["csv"], [], DICTIONARY_KIND, force=force
    ).write([records])


def _print_json(alignment: Alignment, precision: Precision | None, directory: Path | None) -> None:
    verdict = alignment.verdict
    summary = {"succeeded": verdict.succeeded, "gain": verdict.gain, **verdict._asdict()}
    precision_fields = precision and precision._asdict() | {"coverage": precision.coverage}
    print_json(
        summary
        | {
            "start": alignment.start,
            "precision": precision_fields,
            "saved": directory and str(directory),
        }
    )


def _print_summary(
    alignment: Alignment, precision: Precision | None, directory: Path | None
) -> None:
    from dunnock.tasks.vectors.mapping.verdict import MIN_GAIN, MIN_WORDS

    verdict = alignment.verdict
    requirement = f"{MIN_GAIN} is" if verdict.words >= MIN_WORDS else f"{MIN_WORDS} words are"
    outcome = "aligned" if verdict.succeeded else "FAILED"
    rows = [
        ("Verdict", f"{outcome}: a gain of {verdict.gain:.3f} over chance; {requirement} needed"),
        ("Best start", alignment.start),
    ]
    if precision:
        at_1, at_5, by_vectors, by_copying, covered, words = precision
        rows += [
            ("Precision", f"{at_1:.1%} at 1, {at_5:.1%} at 5; {by_vectors:.1%} by vectors alone"),
            ("Baseline", f"{by_copying:.1%}, by copying the word"),
            ("Coverage", f"{precision.coverage:.1%}: {covered:,} of {words:,} test words"),
        ]
    if directory:
        names = ", ".join(f"{name}.dunnock" for name in MODEL_NAMES)
        rows.append(("Saved", f"{names} and {DICTIONARY_FILE}, in {directory}"))
    print_table(rows)
