"""`translate` on Multi30k, German to English: its presets, and speed compared with CTranslate2."""

import numpy as np
import sacrebleu
import torch

import dunnock
from benchmarks.common import (
    ROUNDS,
    TEMP_DIRECTORY,
    format_training_minutes,
    print_row,
    print_table_header,
    run_peer_job,
    train_cached_model,
)
from dunnock.datasets.download import locate_source
from dunnock.formats.io.input_file import open_input
from dunnock.nn.transformer import encode_positions
from dunnock.runtime.weights import dequantize
from dunnock.seq2seq.shortlist import CANDIDATES_PER_TOKEN, FREQUENT_TOKEN_COUNT

PRESETS = ("transformer", "hybrid", "gnmt", "convs2s")
BEAM = 4


def get_split_files(split, languages=("de", "en")):
    return [f"multi30k/{split}.{language}" for language in languages]


def read_lines(name):
    with open_input(locate_source(name)) as file:
        return [line for _, line in file.lines()]


def train_translator(preset):
    return train_cached_model(
        f"multi30k-{preset}",
        "translate",
        *get_split_files("train"),
        dev=get_split_files("val"),
        preset=preset,
    )


def format_bleu(translations):
    """Score with sacreBLEU directly, independently of `evaluate`."""
    references = read_lines(get_split_files("test_2016_flickr")[1])
    return f"{sacrebleu.corpus_bleu(translations, [references]).score:.1f}"


def benchmark_accuracy():
    print_table_header(
        "Preset",
        "BLEU",
        "chrF",
        "Greedy",
        "With a shortlist",
        "Dev: PyTorch, int8",
        "MB",
        "Minutes",
    )
    texts = read_lines(get_split_files("test_2016_flickr")[0])
    for preset in PRESETS:
        model = dunnock.load(path := train_translator(preset), threads=1)
        scores = dunnock.evaluate(model, *get_split_files("test_2016_flickr")).scores
        variant_scores = (
            format_bleu([result.translation for result in model.pipe(texts, **options)])
            for options in ({"beam": 1}, {"shortlist": True})
        )
        dev = model.file.manifest.scores
        print_row(
            f"`{preset}`",
            *(f"{100 * scores[name]:.1f}" for name in ("bleu", "chrf")),
            *variant_scores,
            f"{100 * dev['unrounded']:.2f}, {100 * dev['score']:.2f}",
            f"{path.stat().st_size / 1e6:.1f}",
            format_training_minutes(path),
        )


def convert_to_ctranslate2(path):
    """Convert the model at `path` to CTranslate2, with the same weights, subwords and shortlist."""
    model, directory = dunnock.load(path), TEMP_DIRECTORY / "ctranslate2"
    arrays, settings = model.file.arrays, model.file.manifest.settings
    directory.mkdir(exist_ok=True)
    weights = {
        name: dequantize(arrays, name) if array.ndim == 2 else array
        for name, array in arrays.items()
        if name.endswith(("weight", "bias"))
    }
    positions = encode_positions(torch.arange(512), settings["decoder"]["width"]).numpy()
    np.savez(directory / "weights.npz", positions=positions, **weights)
    tokenizer = model.vocabulary.tokenizer
    tokenizer.save(str(directory / "tokenizer.json"))

    def join_tokens(token_ids):
        return " ".join(
            token for token in map(tokenizer.id_to_token, token_ids) if " " not in token
        )

    entries = [f"\t{join_tokens(arrays['common'][:FREQUENT_TOKEN_COUNT].tolist())}"]
    for token_id, candidate_ids in enumerate(arrays["partners"].view(np.uint16).tolist()):
        entries += [
            f"{join_tokens([token_id])}\t"
            f"{join_tokens([token_id, *candidate_ids[:CANDIDATES_PER_TOKEN]])}"
        ] * bool(join_tokens([token_id]))
    (directory / "vmap.txt").write_text("\n".join(entries) + "\n", encoding="utf-8")
    depths = [settings[side]["depth"] for side in ("encoder", "decoder")]
    run_peer_job(
        "ctranslate2",
        "convert",
        directory=directory,
        heads=settings["decoder"]["heads"],
        depths=depths,
    )
    return directory


def benchmark_speed():
    """Report each configuration's best round. CTranslate2 also gets its best batch size."""
    texts, transformer = (
        read_lines(get_split_files("test_2016_flickr")[0]),
        train_translator("transformer"),
    )
    peer, common_options = (
        convert_to_ctranslate2(transformer),
        {"texts": texts, "beam": BEAM, "single_call_count": 200},
    )
    configurations = {
        "CTranslate2, `transformer`": ("ctranslate2", peer, False),
        "dunnock, `transformer`": ("dunnock", transformer, False),
        "CTranslate2, `transformer`, shortlist": ("ctranslate2", peer, True),
        "dunnock, `transformer`, shortlist": ("dunnock", transformer, True),
        "dunnock, `fast`, shortlist": ("dunnock", train_translator("hybrid"), True),
    }
    best_rates = {name: np.zeros(2) for name in configurations}
    for batch in (32, 128)[:ROUNDS]:
        for name, (library, model, shortlist) in configurations.items():
            library_options = {"batch": batch} if library == "ctranslate2" else {}
            rates = run_peer_job(
                library,
                "time",
                model=model,
                shortlist=shortlist,
                **common_options,
                **library_options,
            )
            best_rates[name] = np.maximum(best_rates[name], list(rates.values()))
    print_table_header("", "BLEU", "Sentences/s, batched", "Ratio", "Single call", "Ratio")
    for name, (library, model, shortlist) in configurations.items():
        if library == "dunnock":
            results = dunnock.load(model).pipe(texts, beam=BEAM, shortlist=shortlist)
            translations = [result.translation for result in results]
        else:
            translations = run_peer_job(
                library, "translations", model=model, texts=texts, beam=BEAM, shortlist=shortlist
            )
        pairs = zip(
            best_rates[name], best_rates[name] / next(iter(best_rates.values())), strict=True
        )
        print_row(
            name,
            format_bleu(translations),
            *(cell for rate, ratio in pairs for cell in (f"{rate:,.0f}", f"{ratio:.1f}x")),
        )
