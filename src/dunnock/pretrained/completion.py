"""A Hugging Face language model that completes prefixes. Needs PyTorch."""

from collections.abc import Callable, Sequence

import transformers

from dunnock.nn.threads import limit_threads
from dunnock.pretrained.loading import load_pretrained, suppress_logging
from dunnock.runtime.threads import resolve_thread_count
from dunnock.text.subwords import replace_surrogates


def load_hub_completer(
    name: str, max_new_tokens: int, threads: int | None
) -> Callable[[Sequence[str]], list[str]]:
    """Return a function that completes each text by greedy decoding."""
    model = load_pretrained(transformers.AutoModelForCausalLM, name)
    tokenizer = load_pretrained(transformers.AutoTokenizer, name, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    def complete(texts: Sequence[str]) -> list[str]:
        if not texts:
            return []
        inputs = tokenizer(
            [replace_surrogates(text[-300:]) for text in texts], padding=True, return_tensors="pt"
        )
        with suppress_logging(), limit_threads(resolve_thread_count(threads)):
            rows = model.generate(**inputs, max_new_tokens=max_new_tokens, do_sample=False)
        new_token_ids = rows[:, inputs["input_ids"].shape[1] :]
        return list(tokenizer.batch_decode(new_token_ids, skip_special_tokens=True))

    return complete
