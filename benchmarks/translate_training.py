"""Training speed of the `transformer` preset, against Eole and JoeyNMT on the same network."""

import time
from itertools import pairwise
from unittest.mock import patch

import dunnock
from benchmarks.common import TEMP_DIRECTORY, print_row, print_table_header, run_peer_job
from dunnock.training.trainer import Trainer

TRAIN = ("multi30k/train.de", "multi30k/train.en")
WARMUP_STEPS, TIMED_STEPS = 5, 25
SPECIAL_TOKEN_COUNT = 4
"""The number of special tokens that each peer adds to a vocabulary."""


class StopTrainingError(Exception):
    pass


def time_dunnock_steps(optimizer):
    """Return the learner, and (CPU time, non-padding target tokens) after each step."""
    train_step, steps = Trainer._run_main_step, []

    def record_step(trainer, batches):
        train_step(trainer, batches)
        # Every trainer counts the EOS token.
        lengths = trainer._learner._targets.lengths + 1
        steps.append((time.process_time(), sum(lengths[batch.pairs].sum() for batch in batches)))
        if len(steps) == WARMUP_STEPS + TIMED_STEPS:
            raise StopTrainingError(trainer._learner)

    try:
        with patch.object(Trainer, "_run_main_step", record_step):
            dunnock.train(
                "translate",
                *TRAIN,
                preset="transformer",
                settings={"training.optimizer": optimizer},
                runs=TEMP_DIRECTORY / "runs",
                threads=1,
            )
    except StopTrainingError as stop:
        return stop.args[0], steps


def prepare_peer_job(learner):
    """Write the learner's pairs as token ids, and return the arguments of a peer's `train` job."""
    (directory := TEMP_DIRECTORY / "multi30k").mkdir()
    (directory / "units").write_text(
        "\n".join(map(str, range(SPECIAL_TOKEN_COUNT, learner.vocabulary.size)))
    )
    for name, side in (("source", learner._sources), ("target", learner._targets)):
        lines = (" ".join(map(str, side.ids[start:end])) for start, end in pairwise(side.offsets))
        (directory / f"train.{name}").write_text("\n".join(lines) + "\n")
    settings, layers = learner.settings, learner.settings.decoder
    return {
        "directory": directory,
        "steps": WARMUP_STEPS + TIMED_STEPS,
        "batch": settings.training.batch_pieces,
        "depth": layers.depth,
        "width": layers.width,
        "heads": layers.heads,
        "inner": layers.expansion * layers.width,
        "dropout": layers.dropout,
        "smoothing": settings.label_smoothing,
    }


def compute_throughput(steps):
    """Return the target tokens per step and per second."""
    tokens = sum(count for _, count in steps[WARMUP_STEPS:])
    return tokens / TIMED_STEPS, tokens / (steps[-1][0] - steps[WARMUP_STEPS - 1][0])


def benchmark_speed():
    learner, muon = time_dunnock_steps("muon")
    _, adamw = time_dunnock_steps("adamw")
    job = prepare_peer_job(learner)
    dunnock_steps = {"dunnock, Muon (default)": muon, "dunnock, AdamW": adamw}
    peer_steps = {
        "Eole, bfloat16 autocast": run_peer_job("eole", "train", autocast=True, **job),
        "Eole, all in bfloat16": run_peer_job("eole", "train", autocast=False, **job),
        "JoeyNMT, float32": run_peer_job("joeynmt", "train", **job),
    }
    best_peer_rate = max(compute_throughput(steps)[1] for steps in peer_steps.values())
    print_table_header(
        "Trainer", "Target tokens per step", "Target tokens/s", "Ratio to the fastest peer"
    )
    for name, steps in (dunnock_steps | peer_steps).items():
        tokens_per_step, rate = compute_throughput(steps)
        print_row(name, f"{tokens_per_step:,.0f}", f"{rate:,.0f}", f"{rate / best_peer_rate:.2f}")
