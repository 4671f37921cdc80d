"""`/v2/check` and `/v2/languages`."""

import asyncio
import base64
from collections.abc import Mapping
from urllib.parse import parse_qsl

from starlette.types import Receive, Scope, Send

from dunnock.formats.writers.records import to_json
from dunnock.server.guard import AccessGuard, get_credentials, reject_cross_site_embedding
from dunnock.server.languagetool.document import parse_document
from dunnock.server.languagetool.languages import LanguageRouter
from dunnock.server.languagetool.matches import MatchesLayout
from dunnock.server.languagetool.rules import parse_list_parameter, select_rules
from dunnock.server.metrics import Metrics
from dunnock.server.responses import HttpError, send_response
from dunnock.server.route import SMALL_BODY_BYTES, AdmissionController, ParsedRequest, Route
from dunnock.server.settings import ServeSettings
from dunnock.server.worker import Worker

PATH_PREFIX, CHECK_PATH, LANGUAGES_PATH = "/v2/", "/v2/check", "/v2/languages"
MAX_PARAMETERS = 200


class LanguageToolRoute(Route):
    has_plain_errors = True

    def __init__(
        self,
        languages: LanguageRouter,
        workers: Mapping[str, Worker],
        guard: AccessGuard,
        settings: ServeSettings,
        admission: AdmissionController,
        metrics: Metrics,
    ) -> None:
        super().__init__(workers[next(iter(languages.codes))], settings, admission, metrics)
        self._languages, self._workers, self._guard = languages, workers, guard

    async def handle_request(
        self, scope: Scope, headers: Mapping[bytes, bytes], receive: Receive, send: Send
    ) -> None:
        try:
            # The key of `/v2/check` may be in the body, and clients send none to `/v2/languages`.
            self._guard.check_request(headers, needs_key=False)
            reject_cross_site_embedding(headers)
            if scope["path"] not in (CHECK_PATH, LANGUAGES_PATH):
                raise HttpError(
                    404,
                    f"The only supported LanguageTool routes are {CHECK_PATH} and "
                    f"{LANGUAGES_PATH}.",
                )
            if scope["method"] not in ("GET", "POST"):
                raise HttpError(405, "Use GET or POST.")
        except HttpError as error:
            return await error.send(send, is_plain=True)
        if scope["path"] == LANGUAGES_PATH:
            return await send_response(send, to_json(self._languages.list_languages()))
        return await self(scope, headers, receive, send)

    async def parse_request(self, scope: Scope, body: bytearray) -> ParsedRequest:
        form = scope["query_string"] + b"&" + body
        self._check_body_size(len(form) - 1)
        # Decoding a large form would block the event loop.
        if len(form) > SMALL_BODY_BYTES:
            return await asyncio.to_thread(self._parse_check_request, form, dict(scope["headers"]))
        return self._parse_check_request(form, dict(scope["headers"]))

    def _parse_check_request(self, form: bytes, headers: Mapping[bytes, bytes]) -> ParsedRequest:
        parameters = _parse_form(form)
        key = parameters.get("apiKey", "").encode()
        if not self._guard.is_authorized(
            key, get_credentials(headers, b"bearer"), _get_basic_auth_password(headers)
        ):
            raise HttpError(401, "Send the API key, as the parameter 'apiKey'.")
        document, rules = parse_document(parameters), select_rules(parameters)
        if not parameters.get("language"):
            raise HttpError(400, "Missing 'language'. Send a code such as en-US, or auto.")
        preferred_codes = parse_list_parameter(
            parameters, "preferredVariants"
        ) + parse_list_parameter(parameters, "preferredLanguages")
        name, code = self._languages.select_corrector(
            parameters["language"], preferred_codes[:MAX_PARAMETERS], parameters.get("model")
        )
        worker, sections = self._workers[name], dict(document.split_sections()) if rules else {}
        # Editors send the whole text again after each change.
        request = worker.create_request(
            list(sections.values()), worker.model.resolve_options(typing=True)
        )
        layout = MatchesLayout(document, list(sections), rules, code)
        return ParsedRequest(worker, request._replace(layout=layout), self._timeout)


def _parse_form(form: bytes) -> dict[str, str]:
    try:
        # Decode strictly: replacing invalid bytes would shift all later offsets.
        pairs = parse_qsl(form.decode(), True, errors="strict", max_num_fields=MAX_PARAMETERS)
    except ValueError:
        raise HttpError(400, "Send a URL-encoded form, in UTF-8.") from None
    return dict(pairs)


def _get_basic_auth_password(headers: Mapping[bytes, bytes]) -> bytes:
    """Return the password, which lets a client put the key in its URL: http://me:KEY@host."""
    try:
        return base64.b64decode(get_credentials(headers, b"basic")).partition(b":")[2]
    except ValueError:
        return b""
