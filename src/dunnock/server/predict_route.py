"""The predict route of one model: parses and validates the JSON request."""

import asyncio
import json
from typing import Any

import orjson
from pydantic import ValidationError
from starlette.types import Scope

from dunnock.core.errors import DunnockError, format_suggestion
from dunnock.server.metrics import Metrics
from dunnock.server.responses import HttpError
from dunnock.server.route import SMALL_BODY_BYTES, AdmissionController, ParsedRequest, Route
from dunnock.server.schemas import Request, create_request_type, get_input_field
from dunnock.server.settings import ServeSettings
from dunnock.server.worker import Worker
from dunnock.text.modality import TEXT

_COMMON_FIELDS, _STRING_TYPES = frozenset(Request.model_fields), frozenset([str])


class PredictRoute(Route):
    def __init__(
        self,
        worker: Worker,
        settings: ServeSettings,
        admission: AdmissionController,
        metrics: Metrics,
    ) -> None:
        super().__init__(worker, settings, admission, metrics)
        self.request_type = create_request_type(worker.model)
        self._fields = frozenset(self.request_type.model_fields)
        self.input_field = get_input_field(worker.model)
        self._is_text = worker.model.input_modality is TEXT
        self._usage_hint = (
            'Send {"texts": ["..."]}.' if self._is_text else 'Send {"inputs": [...]}.'
        )

    async def parse_request(self, scope: Scope, body: bytearray) -> ParsedRequest:
        worker = self._default_worker
        if self._is_text and (texts := _parse_texts_only(body)) is not None:
            return ParsedRequest(
                worker, worker.create_request(texts, worker.model.resolve_options()), self._timeout
            )
        try:
            payload = json.loads(body)
        except (ValueError, RecursionError) as error:
            cause = "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)[:100]
            raise HttpError(400, f"The body is not JSON: {cause}. {self._usage_hint}") from None
        if not isinstance(payload, dict):
            raise HttpError(422, f"The body is not an object. {self._usage_hint}")
        for name in (name[:60] for name in payload if name not in self._fields):
            raise HttpError(
                422, f"There is no field {name!r}. {format_suggestion(name, self._fields)}"
            )
        try:
            request = self.request_type.model_validate(payload)
            options = worker.model.resolve_options(
                **{
                    key: payload[key]
                    for key in payload.keys() - {*_COMMON_FIELDS, self.input_field}
                }
            )
        except ValidationError as error:
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"]))
            raise HttpError(422, f"{location}: {first_error['msg']}. See /openapi.json.") from None
        except DunnockError as error:
            raise HttpError(422, str(error)) from None
        timeout = min(request.timeout or self._timeout, self._timeout)
        inputs = getattr(request, self.input_field)
        if not self._is_text:  # Decoding can be slow, so it must not block the event loop.
            inputs = await asyncio.to_thread(self._convert_inputs, inputs)
        return ParsedRequest(
            worker, worker.create_request(inputs, options, request.drawing), timeout
        )

    def _convert_inputs(self, values: list[Any]) -> list[Any]:
        modality, inputs = self._default_worker.model.input_modality, []
        for index, value in enumerate(values):
            try:
                inputs.append(modality.convert_value(value))
            except DunnockError as error:
                raise HttpError(422, f"{self.input_field}.{index}: {error}") from None
        return inputs


def _parse_texts_only(body: bytearray) -> list[str] | None:
    """Fast path: return `texts` if `body` has no other field, or None to request full parsing.

    orjson cannot parse every body: it rejects lone surrogates, rounds long integers, and allocates
    many times the body's size.
    """
    if len(body) > SMALL_BODY_BYTES:  # A smaller body also cannot exceed `MAX_TEXTS`.
        return None
    try:
        payload = orjson.loads(body)
    except ValueError:
        return None
    texts = payload.get("texts") if type(payload) is dict and len(payload) == 1 else None
    return texts if type(texts) is list and _STRING_TYPES.issuperset(map(type, texts)) else None
