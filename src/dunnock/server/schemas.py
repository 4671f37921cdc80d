"""Request and response schemas for OpenAPI, derived from a model's `Options` and `result_type`."""

import dataclasses
from functools import cache
from types import NoneType
from typing import Any, Union, get_args, get_origin, is_typeddict

from pydantic import BaseModel, ConfigDict, Field, create_model

from dunnock.core.arrays import Floats
from dunnock.runtime.capabilities import get_record_fields
from dunnock.runtime.model import BaseResult, Model
from dunnock.server.settings import MAX_TEXTS
from dunnock.text.modality import TEXT


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    timeout: float | None = Field(
        default=None, gt=0, description="Timeout in seconds, capped at the server's timeout."
    )
    drawing: bool = Field(default=False, description="Add `svg` to spans and trees.")


class Problem(BaseModel):
    detail: str


class Record(BaseModel):
    model_config = ConfigDict(extra="allow")

    text: str


def get_input_field(model: Model[Any, Any]) -> str:
    """Return the name of the request field that holds the inputs."""
    return "texts" if model.input_modality is TEXT else "inputs"


def create_request_type(model: Model[Any, Any]) -> type[Request]:
    """Return the request schema, with the model's options as top-level fields beside the inputs."""
    input_type = list[str] if model.input_modality is TEXT else list[Any]
    fields: dict[str, Any] = {
        get_input_field(model): (input_type, Field(max_length=MAX_TEXTS, fail_fast=True))
    }
    for name, field in (*Request.model_fields.items(), *model.Options.iter_fields()):
        fields[name] = field.annotation, field
    return create_model(f"{model.task.title()}Request", __base__=Request, **fields)


def create_response_type(model: Model[Any, Any]) -> type[BaseModel]:
    is_undeclared_text_result = model.result_type is BaseResult and model.input_modality is TEXT
    schema: Any = Record if is_undeclared_text_result else _create_record_schema(model.result_type)
    return create_model(f"{schema.__name__}Results", results=(list[schema], ...))


@cache
def _create_record_schema(result_type: type) -> type[BaseModel]:
    fields = _convert_fields(result_type)
    if hasattr(result_type, "svg"):
        fields["svg"] = str | None, None
    return create_model(result_type.__name__, __config__=Record.model_config, **fields)


def _convert_fields(record_type: type) -> dict[str, Any]:
    """Return pydantic field definitions. A record may omit a field whose default is None."""
    fields = dataclasses.fields(record_type) if dataclasses.is_dataclass(record_type) else ()
    optional_names = {field.name for field in fields if field.default is None}
    return {
        name: (_to_json_type(annotation), None if name in optional_names else ...)
        for name, annotation in get_record_fields(record_type).items()
    }


@cache
def _to_json_type(annotation: Any) -> Any:
    """Return the type of a field's JSON value, in which a named tuple is an object."""
    if annotation in (str, int, float, bool, NoneType):
        return annotation
    if annotation == Floats:
        return list[float]
    if (origin := get_origin(annotation)) in (list, dict, Union):
        return origin[tuple(map(_to_json_type, get_args(annotation)))]
    is_named_tuple = hasattr(annotation, "_fields")
    if is_named_tuple or is_typeddict(annotation) or hasattr(annotation, "__dataclass_fields__"):
        return create_model(annotation.__name__, **_convert_fields(annotation))
    return Any
