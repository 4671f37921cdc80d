"""Loading of pretrained encoders from Hugging Face models or dunnock language models."""

import json
from typing import Any

import torch

from dunnock.config.seq2seq import LanguageModelSettings
from dunnock.config.task_settings import PretrainedSettings
from dunnock.core.arrays import Array
from dunnock.core.errors import SettingsError
from dunnock.nn.autoregressive import LanguageModelNetwork
from dunnock.nn.lm_encoder import LanguageModelEncoder
from dunnock.nn.pretrained import PretrainedEncoder
from dunnock.runtime.model_file import ModelFile, find_model, is_model_name
from dunnock.text.subwords import pack_config, unpack_config
from dunnock.text.vocabulary import EOS_TOKEN_ID, Vocabulary, encode_letters
from dunnock.training.warm_start import load_resized_weights


def describe_encoder(settings: PretrainedSettings) -> Array:
    """Return the packed tokenizer and configuration needed to rebuild the encoder."""
    assert settings.model is not None
    if not is_model_name(settings.model):
        from dunnock.pretrained.loading import describe_hub_encoder

        return describe_hub_encoder(settings)
    file = _read_language_model(settings.model)
    max_length = LanguageModelSettings.from_manifest(file.manifest.settings).vocabulary.longest
    return pack_config(
        {
            "language_model": file.manifest.settings,
            "tokenizer": file.arrays["vocabulary"].tobytes().decode(),
            "opening": [EOS_TOKEN_ID],
            "closing": [EOS_TOKEN_ID],
            "padding": EOS_TOKEN_ID,
            "window": max(min(settings.window, max_length), 16),
        }
    )


def load_encoder(
    settings: PretrainedSettings, base_description: Array | None = None
) -> PretrainedEncoder:
    """Load the encoder. With `base_description`, only build it: the base model has the weights."""
    assert settings.model is not None
    if base_description is not None and "language_model" in (
        description := unpack_config(base_description)
    ):
        return _build_encoder(description, settings)
    if base_description is not None or not is_model_name(settings.model):
        from dunnock.pretrained.loading import load_hub_encoder

        return load_hub_encoder(settings, base_description)
    encoder = _build_encoder(unpack_config(describe_encoder(settings)), settings)
    load_resized_weights(encoder.model, _read_language_model(settings.model).arrays, {})
    return encoder


def _read_language_model(path: str) -> ModelFile:
    file = ModelFile.read(find_model(path))
    if file.manifest.task != "lm":
        raise SettingsError(
            f"{path} is a {file.manifest.task} model; an encoder must come from `dunnock "
            "train lm`. To fine-tune this model, pass it as from_model (--from)."
        )
    return file


def _build_encoder(
    description: dict[str, Any], settings: PretrainedSettings
) -> LanguageModelEncoder:
    lm_settings = LanguageModelSettings.from_manifest(description["language_model"])
    vocabulary = Vocabulary(pack_config(json.loads(description["tokenizer"])))
    inputs = torch.arange(vocabulary.size)
    if lm_settings.embedding.characters:
        inputs = torch.tensor(encode_letters(vocabulary.token_bytes))
    return LanguageModelEncoder(
        LanguageModelNetwork(vocabulary.size, lm_settings, {}), settings, inputs
    )
