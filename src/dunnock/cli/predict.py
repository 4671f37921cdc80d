"""`dunnock predict`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import dunnock
from dunnock.cli.options import (
    GENERATION_OPTION_NAMES,
    UNLABELLED_OPTION_NAMES,
    Into,
    ModelPath,
    Threads,
    validate_options,
    with_shared_options,
)
from dunnock.cli.streams import Force, Texts, resolve_input
from dunnock.core.errors import SettingsError


@with_shared_options((*GENERATION_OPTION_NAMES, *UNLABELLED_OPTION_NAMES))
def predict(
    model: ModelPath,
    file: Annotated[
        str | None,
        Argument(
            metavar="[FILE]", help="Text lines, a table or a directory; - for standard input."
        ),
    ] = None,
    texts: Texts = None,
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help=(
                "Output file. The extension sets the format; .gz compresses. DIR/ gets one "
                "file per input."
            ),
        ),
    ] = None,
    force: Force = False,
    output_format: Annotated[
        Literal["jsonl", "csv", "conllu", "text"] | None,
        Option("--format", help="Output format. Default: jsonl."),
    ] = None,
    top_k: Annotated[
        int | None, Option(metavar="K", help="Add the K most probable labels, or nearest words.")
    ] = None,
    min_score: Annotated[
        float | None,
        Option(metavar="P", help="Confidence threshold for labels, spans and edits."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add word attributions for each label.")
    ] = False,
    sentences: Annotated[
        bool, Option("--sentences", help="Skip sentence splitting: each text is one sentence.")
    ] = False,
    n_best: Annotated[int | None, Option(metavar="N", help="Add the N best translations.")] = None,
    shortlist: Annotated[
        bool | None, Option(help="Restrict translation to a lexical shortlist of tokens.")
    ] = None,
    into: Into = None,
    ignore: Annotated[
        list[str] | None,
        Option(metavar="WORD", help="A word that a corrector never edits. Repeatable."),
    ] = None,
    on_error: Annotated[
        Literal["stop", "record"], Option(help="On a malformed row, stop or write an error record.")
    ] = "stop",
    threads: Threads = None,
    ray: Annotated[
        bool, Option("--ray", help="Distribute with Ray: at RAY_ADDRESS, or else locally.")
    ] = False,
    **reading: Any,
) -> None:
    """Run batch inference: write one prediction record per text."""
    from dunnock.cli.directories import Outputs, is_directory_output, list_inputs
    from dunnock.core.files import check_not_input
    from dunnock.formats.options import build_read_options
    from dunnock.workflows.predict.job import PredictionJob

    user_options = {name: reading.pop(name) for name in GENERATION_OPTION_NAMES}
    source, input_options = resolve_input(file, texts), build_read_options(**reading)
    input_path = source if isinstance(source, str) and source != "-" else None
    is_directory = bool(input_path and Path(input_path).is_dir())
    if ray and not (is_directory or (input_path and Path(input_path).is_file())):
        raise SettingsError("--ray reads a file or a directory, not --text or a pipe. Name one.")
    files = [input_path] if input_path else []
    if input_path and is_directory and not input_options.documents:
        files = list_inputs(Path(input_path), skip_empty=not is_directory_output(output))
    loaded = dunnock.load(model, threads=threads)
    if output:
        check_not_input(Path(output), [model])
        if not force:
            loaded.file.manifest.check_not_training_data(Path(output))
    outputs = Outputs(output, output_format, input_path, files, loaded, force=force)
    user_options |= {
        "top_k": top_k,
        "min_score": min_score,
        "n_best": n_best,
        "shortlist": shortlist,
        "into": into,
        "ignore": ignore,
    }
    options = validate_options(
        loaded, user_options | {"explain": explain or None, "sentences": sentences or None}
    )
    if outputs.format == "text" and (top_k or explain or n_best):
        raise SettingsError(
            "--format text cannot represent --top-k, --n-best or --explain. Use jsonl or csv."
        )
    job = PredictionJob(
        loaded.file.manifest,
        input_options,
        options,
        outputs.format,
        on_error,
        outputs.is_concatenated,
    )
    if ray:
        from dunnock.workflows.predict.ray_job import run_on_ray

        batches = run_on_ray(job, loaded, files, threads)
    else:
        batches = job.run(loaded, files or [source])
    with closing(batches):
        outputs.write(batches)
