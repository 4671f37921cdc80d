"""Presets for classic architectures, trained without pretrained weights."""

from benchmarks.common import (
    evaluate_on_test,
    print_row,
    print_table_header,
    run_peer_job,
    train_temporary_model,
)


def compare_presets(corpora, presets):
    """Speed and size are those of the model for the first of the `corpora`."""
    print_table_header("Preset", *(corpus.name for corpus in corpora), "Texts/s", "File")
    texts = [example.text for example in corpora[0].read_examples(corpora[0].test)]
    for preset in presets:
        scores = [f"{100 * evaluate_on_test(corpus, preset).score:.1f}" for corpus in corpora]
        path = train_temporary_model(corpora[0], preset, 0)
        speed = run_peer_job("dunnock", "time", model=path, texts=texts)["batched"]
        print_row(f"`{preset}`", *scores, f"{speed:,.0f}", f"{path.stat().st_size / 1e6:.1f} MB")
