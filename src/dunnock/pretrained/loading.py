"""Loading of Hugging Face models. Remote code is never executed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModel, AutoTokenizer

from dunnock.config.task_settings import PretrainedSettings
from dunnock.core.arrays import Array
from dunnock.core.errors import SettingsError
from dunnock.datasets.hub import fetch_model
from dunnock.nn.pretrained import PretrainedEncoder
from dunnock.text.subwords import pack_config, unpack_config

# Eager attention is faster on a CPU and can be exported.
_MODEL_OPTIONS: dict[str, Any] = {"attn_implementation": "eager", "dtype": torch.float32}


def load_pretrained(auto_class: Any, name: str, **options: Any) -> Any:
    """Call `auto_class.from_pretrained` on the model `name`."""
    directory = fetch_model(name)
    try:
        with suppress_logging():
            return auto_class.from_pretrained(
                directory, trust_remote_code=False, local_files_only=True, **options
            )
    except Exception as error:  # Each format raises different exception types.
        cause = str(error).strip().split("\n")[0]
        if "trust_remote_code" in str(error):
            cause = "it requires custom code, which dunnock never runs"
        raise SettingsError(
            f"{name} cannot be used: {cause.rstrip('.')}. Specify another model."
        ) from None


@contextmanager
def suppress_logging() -> Iterator[None]:
    logging: Any = transformers.logging
    level, had_progress_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_progress_bars:
            logging.enable_progress_bar()


def describe_hub_encoder(settings: PretrainedSettings) -> Array:
    assert settings.model is not None
    config, wrapper = (
        load_pretrained(auto_class, settings.model) for auto_class in (AutoConfig, AutoTokenizer)
    )
    tokenizer = getattr(wrapper, "backend_tokenizer", None)
    if tokenizer is None or tokenizer.get_vocab_size() <= len(wrapper.all_special_ids):
        raise SettingsError(f"{settings.model} has no tokenizer.json. Save its tokenizer with it.")
    tokenizer.no_truncation()
    tokenizer.no_padding()
    encoding = tokenizer.encode("a")
    content_indices = [
        i for i, is_special in enumerate(encoding.special_tokens_mask) if not is_special
    ]
    # RoBERTa-style models start their position ids at 2.
    positions = getattr(config, "max_position_embeddings", None) or settings.window + 2
    return pack_config(
        {
            "config": {k: v for k, v in config.to_dict().items() if k != "_name_or_path"},
            "tokenizer": tokenizer.to_str(),
            "opening": encoding.ids[: content_indices[0]],
            "closing": encoding.ids[content_indices[-1] + 1 :],
            "padding": wrapper.pad_token_id or 0,
            "window": min(settings.window, positions - 2),
        }
    )


def load_hub_encoder(
    settings: PretrainedSettings, base_description: Array | None
) -> PretrainedEncoder:
    assert settings.model is not None
    if base_description is None:
        model, loading_info = load_pretrained(
            AutoModel, settings.model, output_loading_info=True, **_MODEL_OPTIONS
        )
        if missing := sorted(key for key in loading_info["missing_keys"] if "pooler" not in key):
            raise SettingsError(f"{settings.model} lacks weights, such as {missing[0]}.")
    else:
        config = AutoConfig.for_model(**unpack_config(base_description)["config"])
        model = AutoModel.from_config(config, trust_remote_code=False, **_MODEL_OPTIONS)  # type: ignore[no-untyped-call]
    if model.config.is_encoder_decoder:
        model = model.get_encoder()
    if getattr(model, "pooler", None) is not None:
        model.pooler = None
    model.config.use_cache = False
    return PretrainedEncoder(model, settings, model.config.hidden_size)
