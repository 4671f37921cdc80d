"""Hugging Face models as teachers. Needs PyTorch."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

import torch
import transformers

from dunnock.core.errors import SettingsError
from dunnock.core.messages import format_count, log
from dunnock.datasets.hub import compute_fingerprint, fetch_model
from dunnock.pretrained.loading import load_pretrained, suppress_logging
from dunnock.tasks.task import PseudoLabel
from dunnock.text.subwords import replace_surrogates
from dunnock.training.hardware import choose_device, choose_precision, limit_threads
from dunnock.workflows.distill.subword_spans import TaggedSubword, decode_spans
from dunnock.workflows.distill.teachers import Teacher, TeacherConfig

BATCH_SIZES = {"cpu": 4, "cuda": 32}
"""On a CPU, allocating memory for a larger batch costs more than batching saves."""
DEFAULT_MAX_LENGTH = 512
"""In subwords, for a model whose config has no `max_position_embeddings`."""


def open_hub_teacher(name: str, teacher_config: TeacherConfig) -> Teacher:
    config = load_pretrained(transformers.AutoConfig, name)
    head = "".join(config.architectures or ())
    labels = [_normalize_label(config.id2label[label_id]) for label_id in sorted(config.id2label)]
    if teacher_config.label_format == "labels" and head.endswith("ForSequenceClassification"):
        is_zero_shot = any(label.lower().startswith("entail") for label in labels)
        return (ZeroShotTeacher if is_zero_shot else ClassifierTeacher)(
            name, labels, config, teacher_config
        )
    if teacher_config.label_format == "spans" and head.endswith("ForTokenClassification"):
        return TaggerTeacher(name, labels, config, teacher_config)
    if teacher_config.label_format == "text" and config.is_encoder_decoder:
        return Seq2SeqTeacher(name, config, teacher_config)
    raise SettingsError(
        f"{name} is a {head or config.model_type} model, which cannot teach "
        f"{teacher_config.task}. An encoder without a task head must be fine-tuned first: set "
        "encoder (--encoder)."
    )


def _normalize_label(label: str) -> str:
    """Strip the prefix of LABEL_0, which transformers generates for the label 0."""
    return label.removeprefix("LABEL_")


class HubTeacher(Teacher):
    pipeline_task: str
    """The task name for `transformers.pipeline`."""
    loader: Any = transformers.AutoModelForSequenceClassification

    def __init__(
        self, name: str, labels: list[str], config: Any, teacher_config: TeacherConfig
    ) -> None:
        self._source, self._teacher_config, self._training_settings = (
            name,
            teacher_config,
            teacher_config.settings.training,
        )
        self.name, self.labels = Path(name).name, labels
        self.multi_label = getattr(config, "problem_type", None) == "multi_label_classification"
        self.identity = compute_fingerprint(fetch_model(name))
        self._max_length = min(
            getattr(config, "max_position_embeddings", DEFAULT_MAX_LENGTH), DEFAULT_MAX_LENGTH
        )

    @cached_property
    def _model_and_tokenizer(self) -> tuple[Any, Any]:
        """The model and its tokenizer, loaded only on a pseudo-label cache miss."""
        device = choose_device(self._training_settings)
        is_bfloat16 = choose_precision(self._training_settings, device) == "bfloat16"
        dtype = torch.bfloat16 if is_bfloat16 else torch.float32
        model = load_pretrained(self.loader, self._source, dtype=dtype, attn_implementation="eager")
        tokenizer = load_pretrained(transformers.AutoTokenizer, self._source)
        tokenizer.model_max_length = min(tokenizer.model_max_length, self._max_length)
        return model.to(device), tokenizer

    @cached_property
    def _pipeline(self) -> Any:
        model, tokenizer = self._model_and_tokenizer
        device = model.device
        build: Any = transformers.pipeline
        return build(
            self.pipeline_task,
            model,
            tokenizer=tokenizer,
            device=device,
            batch_size=BATCH_SIZES[device.type],
        )

    def _run_pipeline(self, texts: Sequence[str], **options: Any) -> Iterator[Any]:
        """Return the outputs in order. Batches are sorted by length to reduce padding."""
        order = sorted(range(len(texts)), key=lambda i: len(texts[i]))
        with suppress_logging(), limit_threads(self._teacher_config.threads):
            outputs = self._pipeline([replace_surrogates(texts[i]) for i in order], **options)
        return (output for _, output in sorted(zip(order, outputs, strict=True)))

    def _warn_about_truncation(self, texts: Sequence[str]) -> None:
        tokenizer = self._pipeline.tokenizer
        with suppress_logging():
            sizes = map(len, tokenizer(list(map(replace_surrogates, texts)))["input_ids"])
        if truncated_count := sum(size > tokenizer.model_max_length for size in sizes):
            log.warning(
                "%s reads only the start of %s.",
                self.name,
                format_count(truncated_count, "long text"),
            )

    def _create_pseudo_label(self, probabilities: dict[str, float]) -> PseudoLabel:
        labels = [label for label, probability in probabilities.items() if probability >= 0.5]
        top_label = [max(probabilities, key=probabilities.__getitem__)]
        return {"labels": labels if self.multi_label else top_label, "probabilities": probabilities}


class ClassifierTeacher(HubTeacher):
    pipeline_task = "text-classification"

    def predict_pseudo_labels(self, texts: Sequence[str]) -> Sequence[PseudoLabel]:
        self._warn_about_truncation(texts)
        outputs = self._run_pipeline(texts, top_k=None, truncation=True)
        return [
            self._create_pseudo_label(
                {_normalize_label(entry["label"]): entry["score"] for entry in output}
            )
            for output in outputs
        ]


class ZeroShotTeacher(HubTeacher):
    """Zero-shot classification: an NLI model scores one hypothesis per label."""

    pipeline_task = "zero-shot-classification"
    takes_labels = True

    def __init__(
        self, name: str, labels: list[str], config: Any, teacher_config: TeacherConfig
    ) -> None:
        super().__init__(name, list(teacher_config.descriptions), config, teacher_config)
        self._label_by_description = {
            description: label for label, description in teacher_config.descriptions.items()
        }
        if len(self._label_by_description) < max(len(teacher_config.descriptions), 2):
            raise SettingsError(
                f"{name} is a zero-shot classifier, so it needs two or more different labels "
                "in the labels parameter. Name them: --labels 'billing,delivery,login'."
            )
        self.multi_label = bool(teacher_config.multi_label)
        self.identity = [
            self.identity,
            self._label_by_description,
            teacher_config.settings.teaching.hypothesis,
            self.multi_label,
        ]

    def predict_pseudo_labels(self, texts: Sequence[str]) -> Sequence[PseudoLabel]:
        self._warn_about_truncation(texts)
        outputs = self._run_pipeline(
            texts,
            candidate_labels=list(self._label_by_description),
            hypothesis_template=self._teacher_config.settings.teaching.hypothesis,
            multi_label=self.multi_label,
        )
        pairs = (zip(output["labels"], output["scores"], strict=True) for output in outputs)
        return [
            self._create_pseudo_label(
                {
                    self._label_by_description[description]: probability
                    for description, probability in scores
                }
            )
            for scores in pairs
        ]


class Seq2SeqTeacher(HubTeacher):
    """A text-to-text model. A truncated input or unfinished output gives no pseudo-label."""

    loader = transformers.AutoModelForSeq2SeqLM
    BATCH_SIZE = 32

    def __init__(self, name: str, config: Any, teacher_config: TeacherConfig) -> None:
        super().__init__(name, [], config, teacher_config)
        self._prompt = teacher_config.settings.teaching.prompt
        self.identity = [self.identity, self._prompt]
        task_parameters = (getattr(config, "task_specific_params", None) or {}).values()
        if not self._prompt and (
            prompts := [
                repr(parameters["prefix"])
                for parameters in task_parameters
                if "prefix" in parameters
            ]
        ):
            raise SettingsError(
                f"{name} requires a task prefix. Set teaching.prompt, such as to "
                f"{' or '.join(prompts)}."
            )

    def predict_pseudo_labels(self, texts: Sequence[str]) -> Sequence[PseudoLabel]:
        order = sorted(range(len(texts)), key=lambda i: len(texts[i]))
        pseudo_labels: dict[int, PseudoLabel] = {}
        with suppress_logging(), limit_threads(self._teacher_config.threads):
            for start in range(0, len(order), self.BATCH_SIZE):
                indices = order[start : start + self.BATCH_SIZE]
                pseudo_labels |= zip(
                    indices, self._generate_batch([texts[i] for i in indices]), strict=True
                )
        return [pseudo_labels[i] for i in range(len(texts))]

    def _generate_batch(self, texts: Sequence[str]) -> Iterator[PseudoLabel]:
        model, tokenizer = self._model_and_tokenizer
        prompted = [self._prompt + replace_surrogates(text) for text in texts]
        inputs = tokenizer(prompted, padding=True, truncation=True, return_tensors="pt")
        limit = 2 * inputs["input_ids"].shape[1] + 10
        limit = min(limit, getattr(model.config, "max_position_embeddings", limit + 1) - 1)
        output_ids = model.generate(
            **inputs.to(model.device), max_new_tokens=limit, num_beams=1, do_sample=False
        )
        for mask, row in zip(inputs["attention_mask"], output_ids.tolist(), strict=True):
            # `row[0]` is the decoder's start token. Marian and BART force EOS at `row[limit]`.
            is_finished = tokenizer.eos_token_id in row[1:limit]
            is_complete = is_finished and mask.sum() < tokenizer.model_max_length
            has_no_unknown_token = tokenizer.unk_token_id not in row
            yield (
                tokenizer.decode(row, skip_special_tokens=True)
                if is_complete and has_no_unknown_token
                else None
            )


class TaggerTeacher(HubTeacher):
    loader = transformers.AutoModelForTokenClassification

    def __init__(
        self, name: str, labels: list[str], config: Any, teacher_config: TeacherConfig
    ) -> None:
        if any(label[:2] in ("E-", "S-", "L-", "U-") for label in labels):
            raise SettingsError(f"{name} has BIOES or BILOU tags. A teacher must use BIO tags.")
        self._tags = [
            tag if tag == "O" or tag[:2] in ("B-", "I-") else f"I-{tag}" for tag in labels
        ]
        super().__init__(
            name, sorted({tag[2:] for tag in self._tags if tag != "O"}), config, teacher_config
        )

    def predict_pseudo_labels(self, texts: Sequence[str]) -> Sequence[PseudoLabel]:
        with (
            suppress_logging(),
            limit_threads(self._teacher_config.threads),
            torch.inference_mode(),
        ):
            subwords = self._tag_subwords(texts)
        spans_by_text = map(decode_spans, texts, subwords, strict=True)
        return [[list(span) for span in spans] for spans in spans_by_text]

    def _tag_subwords(self, texts: Sequence[str]) -> list[list[TaggedSubword]]:
        """Tag long texts in overlapping windows, each of which keeps its half of an overlap."""
        _, tokenizer = self._model_and_tokenizer
        if not tokenizer.is_fast:
            raise SettingsError(
                f"The tokenizer of {self.name} gives no character offsets, so the model cannot "
                "teach tag. Choose a model with a tokenizer.json."
            )
        window_size = tokenizer.model_max_length - 2  # RoBERTa's position ids start at 2.
        margin = window_size // 8
        windows = tokenizer(
            list(map(replace_surrogates, texts)),
            truncation=True,
            max_length=window_size,
            stride=2 * margin,
            return_overflowing_tokens=True,
        )
        subwords: list[list[TaggedSubword]] = [[] for _ in texts]
        for text_index, encoding, tag_ids in zip(
            windows["overflow_to_sample_mapping"],
            windows.encodings,
            self._predict_tag_ids(windows["input_ids"]),
            strict=True,
        ):
            tokens = zip(encoding.offsets, encoding.sequence_ids, tag_ids, strict=True)
            window = [
                TaggedSubword(start, end, self._tags[tag_id])
                for (start, end), sequence_id, tag_id in tokens
                if sequence_id is not None
            ]
            if previous := subwords[text_index]:
                del previous[len(previous) - margin :], window[:margin]
            previous += window
        return subwords

    def _predict_tag_ids(self, windows: Sequence[list[int]]) -> list[list[int]]:
        """Return a tag id for each token id. Batches are sorted by length to reduce padding."""
        model, tokenizer = self._model_and_tokenizer
        order = sorted(range(len(windows)), key=lambda index: len(windows[index]))
        tag_ids: list[list[int]] = [[] for _ in windows]
        for indices in batched(order, BATCH_SIZES[model.device.type], strict=False):
            inputs = tokenizer.pad(
                {"input_ids": [windows[index] for index in indices]},
                padding_side="right",
                return_tensors="pt",
            )
            logits = model(**inputs.to(model.device)).logits  # [window, token, tag]
            for index, row in zip(indices, logits.argmax(dim=-1).tolist(), strict=True):
                tag_ids[index] = row[: len(windows[index])]
        return tag_ids
