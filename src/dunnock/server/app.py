"""The ASGI application. FastAPI documents the routes, but prediction requests bypass it."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, HTTPException, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp, Receive, Scope, Send

from dunnock.core.messages import log
from dunnock.core.version import VERSION
from dunnock.formats.writers.records import to_json
from dunnock.runs.curves import build_curves
from dunnock.runs.leaderboard import build_leaderboard, read_runs
from dunnock.runtime.model import Model
from dunnock.server.guard import AccessGuard
from dunnock.server.languagetool.languages import LanguageRouter
from dunnock.server.languagetool.routes import PATH_PREFIX, LanguageToolRoute
from dunnock.server.metrics import Metrics
from dunnock.server.predict_route import PredictRoute
from dunnock.server.responses import HttpError
from dunnock.server.route import AdmissionController
from dunnock.server.schemas import Problem, create_response_type
from dunnock.server.settings import ServeSettings
from dunnock.server.worker import Worker

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE_DIRECTORY = files(__package__) / "page"
_STATIC_FILES = {"/": "index.html"} | {
    f"/{file.name}": file.name
    for file in _PAGE_DIRECTORY.iterdir()
    if file.name.endswith((".css", ".js"))
}
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src data:; style-src-attr 'unsafe-inline'; frame-ancestors 'none'"
)
_PUBLIC_PATHS = {*_STATIC_FILES, "/health", "/ready"}
_ERROR_DESCRIPTIONS = {
    400: "The body is not valid JSON",
    401: "Missing or invalid API key",
    403: "Origin or host not allowed",
    408: "Timed out receiving the request",
    413: "The body exceeds the size limit",
    422: "The request failed validation",
    503: "Warming up, or the queue is full",
    504: "Timed out running the request",
}


def create_app(
    models: Mapping[str, Model[Any, Any]], settings: ServeSettings, run_root: Path | None = None
) -> ASGIApp:
    metrics, admission, guard = Metrics(), AdmissionController(settings), AccessGuard(settings)
    metrics.requests_in_progress.set_function(lambda: admission.request_count)
    workers = {name: Worker(name, model, metrics) for name, model in models.items()}
    api = FastAPI(
        title="dunnock",
        version=VERSION,
        docs_url=None,
        redoc_url=None,
        lifespan=_create_lifespan(workers),
    )
    _add_status_routes(api, workers, metrics, run_root)
    for path, name in _STATIC_FILES.items():
        api.get(path, include_in_schema=False)(_create_static_endpoint(name))
    routes = {}
    for name, worker in workers.items():
        path = f"/v1/models/{name}/predict"
        routes[path] = PredictRoute(worker, settings, admission, metrics)
        _add_openapi_route(
            api, path, name, worker.model, routes[path], has_key=bool(settings.api_key)
        )
    languages = LanguageRouter(models, settings.languages)
    language_tool = languages.codes and LanguageToolRoute(
        languages, workers, guard, settings, admission, metrics
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await api(scope, receive, send)
        headers, path = dict(scope["headers"]), scope["path"]
        if language_tool and path.startswith(PATH_PREFIX):
            return await language_tool.handle_request(scope, headers, receive, send)
        try:
            guard.check_request(headers, needs_key=path not in _PUBLIC_PATHS)
            if path not in routes and path.endswith("/predict"):
                raise HttpError(404, f"Unknown model. Available routes: {', '.join(routes)}.")
        except HttpError as error:
            return await error.send(send)
        if scope["method"] == "POST" and path in routes:
            return await routes[path](scope, headers, receive, send)
        return await api(scope, receive, send)

    if settings.origins:
        return CORSMiddleware(app, settings.origins, ["GET", "POST"], ["authorization"])
    return app


def _create_lifespan(workers: Mapping[str, Worker]) -> Callable[[FastAPI], Any]:
    def warm_up_workers() -> None:
        for name, worker in workers.items():
            try:
                worker.warm_up()
            except Exception as error:
                log.error("Warm-up of model %s failed: %r", name, error)
                worker.has_failed = True
        if all(worker.is_warm for worker in workers.values()):
            log.info("Ready.")

    @asynccontextmanager
    async def lifespan(api: FastAPI) -> AsyncIterator[None]:
        warmup = asyncio.get_running_loop().run_in_executor(None, warm_up_workers)
        yield
        await warmup
        for worker in workers.values():
            worker.close()

    return lifespan


def _add_status_routes(
    api: FastAPI, workers: Mapping[str, Worker], metrics: Metrics, run_root: Path | None
) -> None:
    @api.get("/health", responses={503: {"model": Problem}})
    async def health() -> dict[str, str]:
        """Liveness probe: succeeds unless a model failed during warm-up."""
        if any(worker.has_failed for worker in workers.values()):
            raise HTTPException(503, "A model failed during warm-up. See the server log.")
        return {"status": "alive"}

    @api.get("/ready", responses={503: {"model": Problem}})
    async def ready() -> dict[str, str]:
        """Readiness probe: succeeds once every model has finished warm-up."""
        if not all(worker.is_warm for worker in workers.values()):
            raise HTTPException(503, "The models are warming up.")
        return {"status": "ready"}

    @api.get("/metrics", response_class=Response)
    async def prometheus_metrics() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    instance_id = secrets.token_hex(8)

    @api.get("/v1/models", response_model=dict[str, Any])
    async def list_models() -> Response:
        """The served models. `instance_id` changes when the server restarts."""
        models = [_describe_model(name, worker.model) for name, worker in workers.items()]
        return _create_json_response(
            {"models": models, "runs": run_root is not None, "instance_id": instance_id}
        )

    if run_root is not None:

        @api.get("/v1/runs", response_model=dict[str, Any])
        def list_runs() -> Response:
            """The leaderboard, and the training curves of the latest runs."""
            stored_runs = read_runs(run_root)
            rows = [row._asdict() for row in build_leaderboard(stored_runs)]
            return _create_json_response({"standings": rows, "curves": build_curves(stored_runs)})


def _create_json_response(content: dict[str, Any]) -> Response:
    """Unlike FastAPI's encoder, `to_json` accepts the lone surrogates of non-UTF-8 file names."""
    return Response(to_json(content), media_type="application/json")


def _describe_model(name: str, model: Model[Any, Any]) -> dict[str, Any]:
    manifest = model.file.manifest
    scores = {key: manifest.scores.get(key) for key in ("metric", "score")}
    explains = manifest.settings.get("model") == "ngrams"
    summary = {"name": name, "task": model.task, "preset": manifest.preset, "labels": model.labels}
    return summary | scores | {"explains": explains}


def _create_static_endpoint(name: str) -> Callable[[], Any]:
    content = (_PAGE_DIRECTORY / name).read_bytes()
    headers = {
        "content-security-policy": _CONTENT_SECURITY_POLICY,
        "x-content-type-options": "nosniff",
    }

    async def get_static_file() -> Response:
        return Response(content, headers=headers, media_type=_MEDIA_TYPES[Path(name).suffix])

    return get_static_file


def _add_openapi_route(
    api: FastAPI,
    path: str,
    name: str,
    model: Model[Any, Any],
    route: PredictRoute,
    *,
    has_key: bool,
) -> None:
    """Add the OpenAPI schema of `route`, whose requests are handled before they reach FastAPI."""

    def predict(request: Any) -> Any: ...

    predict.__doc__ = f"Return one result for each of `{route.input_field}`, in input order."
    predict.__annotations__ = {"request": route.request_type, "return": create_response_type(model)}
    api.post(
        path,
        summary=f"Predict with {name}",
        responses={
            code: {"model": Problem, "description": description}
            for code, description in _ERROR_DESCRIPTIONS.items()
        },
        dependencies=[Depends(HTTPBearer())] if has_key else [],
    )(predict)
