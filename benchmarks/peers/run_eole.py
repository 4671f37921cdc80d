"""Eole, the successor of OpenNMT-py, training a Transformer for a few steps."""

import time
from pathlib import Path

from eole.config.run import TrainConfig
from eole.train_single import main
from eole.trainer import Trainer
from protocol import dispatch_job


def train(directory, steps, batch, depth, width, heads, inner, dropout, smoothing, autocast):
    """Return (CPU time, non-padding target tokens) after each step."""
    files = {"path_src": f"{directory}/train.source", "path_tgt": f"{directory}/train.target"}
    config = TrainConfig(
        data={"train": files},
        src_vocab=f"{directory}/units",
        share_vocab=True,
        seed=1,
        model={
            "architecture": "transformer",
            "layers": depth,
            "hidden_size": width,
            "heads": heads,
            "transformer_ff": inner,
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "embeddings": {"word_vec_size": width, "position_encoding_type": "SinusoidalConcat"},
        },
        training={
            "model_path": f"{directory}/eole-{autocast}",
            "train_steps": steps,
            "compute_dtype": "bf16",
            "use_amp": autocast,
            "num_workers": 0,
            "batch_type": "tokens",
            # Eole pads more, so this gives the same number of non-padding tokens.
            "batch_size": round(1.1 * batch),
            "bucket_size": Path(files["path_src"]).read_text().count("\n"),
            "normalization": "tokens",
            "optim": "adamw",
            "learning_rate": 0.0005,
            "max_grad_norm": 1.0,
            "param_init_method": "xavier_uniform",
            "label_smoothing": smoothing,
            "dropout": [dropout],
            "attention_dropout": [0.0],
        },
    )
    train_step, step_records = Trainer._train_step, []

    def record_step(trainer, batches, normalization, totals, *args, **kwargs):
        previous_token_count = totals.n_tokens
        train_step(trainer, batches, normalization, totals, *args, **kwargs)
        step_records.append((time.process_time(), totals.n_tokens - previous_token_count))

    Trainer._train_step = record_step
    main(config, device_id=-1)
    return step_records


dispatch_job(train=train)
