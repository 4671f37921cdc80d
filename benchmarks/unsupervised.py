"""Unsupervised translation: English from one half of Multi30k, and French from the other."""

import sacrebleu

import dunnock
from benchmarks.common import TEMP_DIRECTORY, print_row, print_table_header, train_cached_model
from benchmarks.translate import get_split_files, read_lines
from dunnock.formats.options import ReadOptions
from dunnock.seq2seq.settings import Seq2SeqSettings
from dunnock.tasks.translate.unsupervised.initialization import Initialization
from dunnock.tasks.translate.unsupervised.task import UnsupervisedTranslate
from dunnock.tasks.translate.unsupervised.texts import group_by_language, read_corpora
from dunnock.tasks.translate.unsupervised.words import MonolingualCorpus
from dunnock.workflows.sources import collect_examples
from dunnock.workflows.train.holdout import hold_out

LANGUAGES, HALF_SIZE = ("fr", "en"), 14_500


def write_halves():
    french, english = map(read_lines, get_split_files("train", LANGUAGES))
    paths = [TEMP_DIRECTORY / f"half.{language}" for language in LANGUAGES]
    for path, texts in zip(paths, (french[HALF_SIZE:], english[:HALF_SIZE]), strict=True):
        path.write_text("\n".join(texts) + "\n", encoding="utf-8")
    return paths


def train_translator():
    return train_cached_model(
        "multi30k-unsupervised", "translate", *write_halves(), preset="unsupervised"
    )


def build_word_by_word_translators(manifest):
    """Rebuild the run's initial word-by-word translators from the same sentences."""
    settings = Seq2SeqSettings.from_manifest(manifest.settings)
    sentences = collect_examples(read_corpora(write_halves(), ReadOptions()))
    train_examples, _ = hold_out(sentences, UnsupervisedTranslate().get_labels, settings.held_out)
    languages = [
        MonolingualCorpus([example.text for example in examples])
        for examples in group_by_language(train_examples)
    ]
    return Initialization(languages, LANGUAGES, settings, manifest.seed).translators


def benchmark_accuracy():
    model = dunnock.load(train_translator(), threads=1)
    baselines = build_word_by_word_translators(model.file.manifest)
    print_table_header(
        "Direction", "Split", "Copy baseline", "Word by word", "BLEU", "95% interval", "chrF"
    )
    for target_index in (1, 0):
        direction = LANGUAGES[1 - target_index], LANGUAGES[target_index]
        for split in ("val", "test_2016_flickr"):
            texts, references = map(read_lines, get_split_files(split, direction))
            baseline_scores = (
                sacrebleu.corpus_bleu(hypotheses, [references]).score
                for hypotheses in (texts, list(baselines[target_index].translate(texts)))
            )
            evaluation = dunnock.evaluate(model, *get_split_files(split, direction))
            print_row(
                " to ".join(direction),
                split,
                *(f"{score:.1f}" for score in (*baseline_scores, 100 * evaluation.score)),
                "{:.1f} to {:.1f}".format(*(100 * bound for bound in evaluation.interval)),
                f"{100 * evaluation.scores['chrf']:.1f}",
            )
