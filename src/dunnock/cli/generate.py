"""`dunnock generate`."""

from typing import Annotated, Any, Literal

from typer import Argument, Option

import dunnock
from dunnock.cli.options import (
    GENERATION_OPTION_NAMES,
    ModelPath,
    Threads,
    validate_options,
    with_shared_options,
)
from dunnock.cli.streams import Destination, Force, Output, Texts, resolve_format
from dunnock.core.errors import SettingsError


@with_shared_options(GENERATION_OPTION_NAMES)
def generate(
    model: ModelPath,
    prefixes: Annotated[
        list[str] | None,
        Argument(
            metavar="[PREFIX]...",
            help="Prompts. Without one, generation is unconditional; - reads standard input.",
        ),
    ] = None,
    texts: Texts = None,
    count: Annotated[
        int, Option(metavar="N", min=1, help="Number of completions to sample per prefix.")
    ] = 1,
    output: Output = None,
    force: Force = False,
    output_format: Annotated[
        Literal["text", "jsonl", "csv"] | None,
        Option("--format", help="Output format. Default: text."),
    ] = None,
    threads: Threads = None,
    **asked: Any,
) -> None:
    """Generate text completions with a language model."""
    from dunnock.formats.options import ReadOptions
    from dunnock.formats.texts import read_texts
    from dunnock.runtime.capabilities import TextGenerator
    from dunnock.workflows.output_kinds import get_prediction_kind
    from dunnock.workflows.predict.writer import format_results

    loaded = dunnock.load(model, threads=threads)
    if not isinstance(loaded, TextGenerator):
        raise SettingsError(f"{model} is a {loaded.task} model. Use `dunnock predict` for it.")
    if output and not force:
        loaded.file.manifest.check_not_training_data(output)
    formats = ["text", "jsonl", "csv"]
    kind = get_prediction_kind(loaded, resolve_format(output, output_format, formats))
    destination = Destination(output, output_format, formats, [model], kind, force=force)
    if count > 1 and asked["temperature"] is None:
        asked["temperature"] = 1.0
    if count > 1 and (asked["beam"] or 1) > 1:
        raise SettingsError("--count samples its completions. Leave out --beam.")
    options = validate_options(loaded, asked) | {"complete": True}
    prompts = [*(prefixes or ()), *(texts or ())] or [""]
    line_options = ReadOptions(input_format="text")
    seeds = range(first_seed := options.pop("seed", 0), first_seed + count)

    def complete_batch(batch: Any) -> Any:
        results_by_prompt = zip(
            *(loaded.pipe(batch.texts, seed=seed, **options) for seed in seeds), strict=True
        )
        return format_results(
            (result for results in results_by_prompt for result in results), destination.format
        )

    destination.write(
        map(complete_batch, read_texts("-" if prefixes == ["-"] else prompts, line_options))
    )
