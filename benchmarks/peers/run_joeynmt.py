"""JoeyNMT training a Transformer for a few steps. On a CPU it supports only float32."""

import random
import time
from pathlib import Path

from joeynmt import training
from protocol import dispatch_job

SIDES = ("source", "target")


def write_bucketed_files(directory, batch):
    """Write the pairs as shuffled length-bucketed batches, because JoeyNMT does no bucketing."""
    sides = ((directory / f"train.{side}").read_text().splitlines() for side in SIDES)
    pairs = [(source.split(), target.split()) for source, target in zip(*sides, strict=True)]
    batches = [[]]
    for pair in sorted(pairs, key=lambda pair: (max(map(len, pair)), *map(len, pair))):
        batches[-1].append(pair)
        # JoeyNMT ends its batch here too.
        if (max(map(len, pair)) + 1) * len(batches[-1]) >= batch:
            batches.append([])
    random.Random(0).shuffle(full_batches := batches[:-1])
    for side_index, side in enumerate(SIDES):
        lines = (
            " ".join(pair[side_index]) + "\n"
            for pairs in [*full_batches, batches[-1]]
            for pair in pairs
        )
        (directory / f"bucketed.{side}").write_text("".join(lines))
    return str(directory / "bucketed")


def train(directory, steps, batch, depth, width, heads, inner, dropout, smoothing):
    """Return (CPU time, non-padding target tokens) after each step."""
    (output := Path(directory, "joeynmt")).mkdir()
    data = write_bucketed_files(Path(directory), batch)
    source, target = (
        {"lang": side, "level": "word", "voc_file": f"{directory}/units"} for side in SIDES
    )
    layers = {
        "type": "transformer",
        "num_layers": depth,
        "hidden_size": width,
        "num_heads": heads,
        "ff_size": inner,
        "layer_norm": "pre",
        "dropout": dropout,
        "embeddings": {"embedding_dim": width, "scale": True},
    }
    config = {
        "name": "benchmark",
        "model_dir": str(output),
        "use_cuda": False,
        "data": {"train": data, "dev": data, "src": source, "trg": target},
        "model": {
            "tied_embeddings": True,
            "tied_softmax": True,
            "encoder": layers,
            "decoder": layers,
        },
        "training": {
            "updates": steps,
            "shuffle": False,
            "batch_type": "token",
            "batch_size": batch,
            "normalization": "tokens",
            "optimizer": "adamw",
            "learning_rate": 0.0005,
            # A scheduler is required, and this one steps only between epochs.
            "scheduling": "exponential",
            "clip_grad_norm": 1.0,
            "label_smoothing": smoothing,
        },
        "testing": {},
    }
    train_step, step_records = training.TrainManager._train_step, []

    def record_step(manager, batch):
        """The optimizer steps after this call, so each time includes the previous update."""
        result = train_step(manager, batch)
        step_records.append((time.process_time(), batch.ntokens))
        return result

    training.TrainManager._train_step = record_step
    training.train(rank=0, world_size=1, cfg=config, skip_test=True)
    return step_records


dispatch_job(train=train)
