"""The encoder without a head, in float32, in length-sorted batches of 32 texts."""

import torch
from protocol import dispatch_job, measure_throughput
from transformers import AutoModel, AutoTokenizer


@torch.inference_mode()
def measure_speed(model, texts, single_call_count):
    tokenizer = AutoTokenizer.from_pretrained(model)
    encoder = AutoModel.from_pretrained(model, dtype=torch.float32, add_pooling_layer=False)

    def encode_batch(texts):
        rows = sorted(tokenizer(texts)["input_ids"], key=len)
        for start in range(0, len(rows), 32):
            encoder(**tokenizer.pad({"input_ids": rows[start : start + 32]}, return_tensors="pt"))

    def encode_one(text):
        encoder(**tokenizer(text, return_tensors="pt"))

    return measure_throughput(
        texts,
        predict_batch=encode_batch,
        predict_one=encode_one,
        single_call_count=single_call_count,
    )


dispatch_job(time=measure_speed)
