"""Word boundaries of Hugging Face taggers, and truncated output of text-to-text models."""

import hashlib
import json
import string
from pathlib import Path

import encoders
import pytest
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from dunnock.config.task_settings import TaskSettings
from dunnock.workflows.distill.cache import get_pseudo_labels
from dunnock.workflows.distill.hub_teachers import open_hub_teacher
from dunnock.workflows.distill.teachers import TeacherConfig

SETTINGS = TaskSettings.build({"training.precision": "float32", "training.device": "cpu"})


def build_unigram_tokenizer():
    tokens = [*encoders.SPECIAL_TOKENS, "▁", "▁L", *string.ascii_letters, *"0123456789.,'()北京在"]
    tokenizer = Tokenizer(models.Unigram([(token, -1.0) for token in tokens], unk_id=3))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]")


def open_tagger(architecture):
    """Return a teacher that tags subwords with "L" or "北" B-CITY, and "Y" or "京" I-CITY."""
    model, tokenizer = encoders.build_model(
        architecture,
        "bytes",
        transformers.AutoModelForTokenClassification,
        id2label=dict(enumerate(["O", "B-CITY", "I-CITY"])),
    )
    if architecture == "xlm-roberta":
        tokenizer = build_unigram_tokenizer()
    for name, weight in model.named_parameters():
        weight.data[:] = name.endswith("LayerNorm.weight")
    for token, token_id in tokenizer.vocab.items():
        if tag_id := {"L": 1, "北": 1, "Y": 2, "京": 2}.get(token.lstrip("Ġ▁")):
            model.roberta.embeddings.word_embeddings.weight.data[token_id, tag_id] = 1
            model.classifier.weight.data[tag_id, tag_id] = 1
    model.classifier.bias.data[0] = 1
    directory = encoders.save_model(f"tagger-{architecture}", model, tokenizer)
    return open_hub_teacher(directory, TeacherConfig("tag", None, SETTINGS, 1))


@pytest.mark.parametrize("architecture", ["roberta", "xlm-roberta"])
def test_spans_cover_whole_words_without_punctuation(architecture):
    expected = {
        "to London.": ["London"],
        "(London),Leeds's  Lima\nLyon": ["London", "Leeds", "Lima", "Lyon"],
        "a Little York, an L380, a baLL": ["Little York", "L380"],
        "to Little York. " * 60: ["Little York"] * 60,
        "\ud800 Łódź Lübeck🙂": ["Lübeck"],
        " ": [],
    }
    if architecture == "xlm-roberta":
        expected["在北京在"] = ["北京"]
    pseudo_labels = open_tagger(architecture).predict_pseudo_labels(list(expected))
    for (text, names), spans in zip(expected.items(), pseudo_labels, strict=True):
        assert [text[start:end] for start, end, _ in spans] == names


def test_an_unversioned_cache_file_is_not_reused():
    def hash_value(value):
        return hashlib.blake2b(json.dumps(value).encode(), digest_size=12).hexdigest()

    teacher = open_tagger("roberta")
    stale_entry = [hash_value(["London.", None]), [[0, 7, "CITY"]]]
    Path(f"{hash_value(teacher.identity)}.jsonl").write_text(json.dumps(stale_entry))
    assert get_pseudo_labels(teacher, ["London."], Path()) == [[[0, 6, "CITY"]]]


@pytest.mark.parametrize("architecture", ["marian", "bart"])
@pytest.mark.parametrize("is_finished", [False, True])
def test_a_forced_end_token_does_not_finish_a_text(architecture, is_finished):
    sizes = {"decoder_layers": 1, "decoder_attention_heads": 2}
    token_ids = {"eos_token_id": 2, "decoder_start_token_id": 2}
    model, tokenizer = encoders.build_model(
        architecture, loader=transformers.AutoModelForSeq2SeqLM, **sizes, **token_ids
    )
    tokenizer.eos_token = "[SEP]"
    model.generation_config.update(forced_eos_token_id=2, min_new_tokens=2)
    model.final_logits_bias[0, tokenizer.vocab["parcel"]] = 50
    model.final_logits_bias[0, 2] = 100 * is_finished
    directory = encoders.save_model(f"{architecture}-{is_finished}", model, tokenizer)
    teacher = open_hub_teacher(directory, TeacherConfig("translate", None, SETTINGS, 1))
    # Twice the length of the second text exceeds the decoder's position embeddings.
    for text in ("my refund", "refund " * 40):
        assert teacher.predict_pseudo_labels([text]) == ["parcel parcel" if is_finished else None]
