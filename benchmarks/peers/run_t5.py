"""T5 in transformers, in float32, with greedy decoding of as many tokens as the input has."""

from time import perf_counter

import torch
from protocol import dispatch_job
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer


@torch.inference_mode()
def measure_latencies(model, texts, warm_up):
    """The model is not trained for correction, so the output length of a correction is forced."""
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(model)
    network = AutoModelForSeq2SeqLM.from_pretrained(model, dtype=torch.float32)

    def measure_latency(text):
        start_time = perf_counter()
        inputs = tokenizer(text, return_tensors="pt")
        length = inputs["input_ids"].shape[1]
        [output_ids] = network.generate(
            **inputs, num_beams=1, do_sample=False, min_new_tokens=length, max_new_tokens=length
        )
        tokenizer.decode(output_ids, skip_special_tokens=True)
        # The output includes the decoder start token.
        assert len(output_ids) == 1 + length
        return perf_counter() - start_time

    return [measure_latency(text) for text in [*warm_up, *texts]][len(warm_up) :]


dispatch_job(latencies=measure_latencies)
