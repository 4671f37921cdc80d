"""The LanguageTool HTTP API, tested with the requests that its clients send."""

import json
import re
import socket
import subprocess
import sys
import threading
from urllib.parse import urlencode

import language_tool_python
import pytest
from language_tool_python.exceptions import LanguageToolError
from servers import create_client, run_server

import dunnock
from dunnock.server.languagetool.document import Document, DocumentPart
from dunnock.server.worker import Worker

TEXT = "my parcel is very good. The refund very bad."
CORRECTED_TEXT = "My parcel is very good. The refund is very bad."
FORM = {"text": TEXT, "language": "en-US"}
RULE_IDS = ["CASE_OR_SPACING", "MISSING_WORD"]


def load_corrector(trained, *, english=True):
    model = dunnock.load(trained("correct"), threads=1)
    model.file.manifest.details["english"] = english
    return model


@pytest.fixture(scope="module")
def model(get_model_path):
    return load_corrector(get_model_path)


@pytest.fixture(scope="module")
def client(model):
    with run_server({"correct": model}) as client:
        yield client


@pytest.fixture
def create_language_tool(monkeypatch):
    """Return a client factory. With `remote_server`, it downloads nothing and uses one URL."""
    monkeypatch.setenv("no_proxy", "*")
    return lambda url: language_tool_python.LanguageTool("en-GB", remote_server=str(url))


def post_check(client, headers=None, **parameters):
    form = {name: value for name, value in (FORM | parameters).items() if value is not None}
    return client.post("/v2/check", data=form, headers=headers)


def apply_matches(text, matches):
    """Apply `matches` at UTF-16 offsets, as a Java or JavaScript client does."""
    utf16_bytes = bytearray(text.encode("utf-16-le", "surrogatepass"))
    for match in reversed(matches):
        start, end = 2 * match["offset"], 2 * (match["offset"] + match["length"])
        utf16_bytes[start:end] = match["replacements"][0]["value"].encode("utf-16-le")
    return utf16_bytes.decode("utf-16-le", "surrogatepass")


def test_language_tool_python_client_corrects_text(client, create_language_tool):
    with create_language_tool(client.base_url) as language_tool:
        assert language_tool.correct(f"🙂𝒳\n{TEXT}") == f"🙂𝒳\n{CORRECTED_TEXT}"
        assert [match.matched_text for match in language_tool.check(TEXT)] == ["my", "refund"]
        language_tool.disabled_categories = {"CASING"}
        assert [match.rule_id for match in language_tool.check(TEXT)] == ["MISSING_WORD"]
        language_tool.enabled_rules_only = True
        with pytest.raises(LanguageToolError, match="Error: enabledOnly"):
            language_tool.check(TEXT)


def test_a_match_has_every_field_that_clients_read(client):
    response = client.get("/v2/check", params=FORM | {"text": f"🙂\n{TEXT}"}).json()
    assert response["software"].keys() >= {"name", "version", "buildDate", "apiVersion", "status"}
    assert (
        response["language"]["detectedLanguage"]["code"] == response["language"]["code"] == "en-US"
    )
    assert response["matches"][1] == {
        "message": "A word seems to be missing. Try “refund is”.",
        "shortMessage": "Missing word",
        "replacements": [{"value": "refund is"}],
        "offset": 31,
        "length": 6,
        "context": {"text": f"🙂 {TEXT}", "offset": 31, "length": 6},
        "sentence": "The refund very bad.",
        "type": {"typeName": "Other"},
        "rule": {
            "id": "MISSING_WORD",
            "description": "Missing word",
            "issueType": "grammar",
            "category": {"id": "GRAMMAR", "name": "Grammar"},
        },
        "ignoreForIncompleteSentence": False,
        "contextForSureMatch": -1,
    }


@pytest.mark.parametrize("thresholds", [(10**9, 1, 1), (-1, 1, 10**9), (-1, 1, 0)], ids=str)
def test_inline_batched_and_streamed_modes_match_python(thresholds, model, monkeypatch):
    def warm_up(self):
        self.max_inline_tokens, self.max_batch_tokens, self.streaming_threshold, self.is_warm = (
            *thresholds,
            True,
        )

    monkeypatch.setattr(Worker, "warm_up", warm_up)
    long_text = (f"{CORRECTED_TEXT}\n\n" * 100 + f"🙂\n{TEXT}\r\n\r\n" * 50) * 10
    with run_server({"correct": model}) as client:
        for text in ("", " \n", TEXT, long_text):
            matches = post_check(client, text=text).json()["matches"]
            assert apply_matches(text, matches) == model(text, typing=True).corrected
        assert len(matches) == 1000
        metric_line = 'dunnock_request_seconds_count{model="correct",status="200"} 4'
        assert metric_line in client.get("/metrics").text


def test_markup_counts_in_offsets_and_is_not_corrected(client):
    parts = [
        {"markup": "<p title='🙂\ud83d'>"},
        {"text": "m"},
        {"text": "y parcel is very good."},
        {"markup": "</p><p>", "interpretAs": "\n\n"},
        {"text": "The "},
        {"markup": "<b>"},
        {"text": "refund"},
        {"markup": "</b>"},
        {"text": " very bad."},
    ]
    source = "".join(part.get("text") or part["markup"] for part in parts)
    matches = post_check(client, text=None, data=json.dumps({"annotation": parts})).json()[
        "matches"
    ]
    assert apply_matches(source, matches) == source.replace("my", "My").replace(
        "refund", "refund is"
    )
    plain = post_check(client, text=None, data=json.dumps({"text": TEXT, "metaData": {}}))
    assert plain.json() == post_check(client).json()


def test_an_edit_never_replaces_markup():
    parts = [
        DocumentPart("is", "is"),
        DocumentPart("</b>", "", True),
        DocumentPart(" a ", " a "),
        DocumentPart("$x$", "X", True),
    ]
    document = Document(parts)
    assert document.map_edit_to_source(0, 4, "is") == (6, 8, "")
    assert (
        document.map_edit_to_source(0, 4, "are") is document.map_edit_to_source(5, 6, "Y") is None
    )


@pytest.mark.parametrize(
    ("parameters", "expected_ids"),
    [
        ({"level": "picky", "disabledRules": "WHITESPACE_RULE", "motherTongue": "de"}, RULE_IDS),
        ({"disabledRules": "OTHER, MISSING_WORD"}, RULE_IDS[:1]),
        ({"disabledCategories": "GRAMMAR,CASING", "enabledRules": "MISSING_WORD"}, RULE_IDS[1:]),
        ({"enabledRules": "MISSING_WORD"}, RULE_IDS),
        ({"enabledRules": "MISSING_WORD", "enabledOnly": "true"}, RULE_IDS[1:]),
        ({"enabledCategories": "CASING", "enabledOnly": "true"}, RULE_IDS[:1]),
        ({"mode": "allButTextLevelOnly"}, RULE_IDS),
        ({"mode": "textLevelOnly"}, []),
    ],
)
def test_rules_can_be_enabled_and_disabled(parameters, expected_ids, client):
    assert [
        match["rule"]["id"] for match in post_check(client, **parameters).json()["matches"]
    ] == expected_ids


@pytest.mark.parametrize(
    "parameters",
    [
        {"text": None},
        {"data": '{"text": "secret"}'},
        {"language": None},
        {"language": "secret"},
        {"model": "secret"},
        *(
            {"text": None, "data": data}
            for data in (
                "secret",
                "[" * 10_000,
                '["secret"]',
                '{"text": 1}',
                '{"text": "secret", "annotation": []}',
                '{"annotation": ["secret"]}',
                '{"annotation": [{"text": "secret", "markup": "b"}]}',
            )
        ),
    ],
    ids=range(12),
)
def test_invalid_request_error_is_plain_text_and_omits_input(parameters, client):
    response = post_check(client, **parameters)
    assert (response.status_code, response.text[:7], "secret" in response.text) == (
        400,
        "Error: ",
        False,
    )


def test_invalid_utf8_unknown_path_and_wrong_method(client):
    assert client.post("/v2/check", content=b"language=en&text=%FF").status_code == 400
    assert (client.put("/v2/check").status_code, client.get("/v2/words").status_code) == (405, 404)


def test_language_code_selects_corrector(model, get_model_path):
    other = load_corrector(get_model_path, english=False)
    models = {"english": model, "german": other, "unknown": other}
    with run_server(models, languages={"german": "de-DE"}) as client:
        languages = client.get("/v2/languages").json()
        assert {"name": "German (DE)", "code": "de", "longCode": "de-DE"} in languages
        for parameters, code in (
            ({"language": "auto"}, "en-US"),
            ({"language": "auto", "preferredVariants": "fr-FR,en-GB"}, "en-GB"),
            ({"language": "auto", "model": "unknown"}, "und"),
            ({"language": "en_gb"}, "en-GB"),
            ({"language": "de-AT"}, "de-DE"),
        ):
            assert post_check(client, **parameters).json()["language"]["code"] == code
        assert 'dunnock_texts_total{model="german"} 1' in client.get("/metrics").text


def test_routes_are_absent_without_a_corrector(get_model_path):
    with run_server({"classify": dunnock.load(get_model_path("classify"), threads=1)}) as client:
        assert post_check(client).status_code == client.get("/v2/languages").status_code == 404


def test_api_key_is_accepted_as_parameter_header_or_url_password(model, create_language_tool):
    with run_server({"correct": model}, api_key="sesame") as client:
        for credentials in ({}, {"apiKey": "wrong"}, {"headers": {"authorization": "Basic ?"}}):
            assert post_check(client, **credentials).status_code == 401
        assert post_check(client, apiKey="sesame", username="me").is_success
        assert post_check(client, {"authorization": "Bearer sesame"}).is_success
        with create_language_tool(
            f"http://me:sesame@127.0.0.1:{client.base_url.port}"
        ) as language_tool:
            assert language_tool.correct(TEXT) == CORRECTED_TEXT


def test_cross_origin_request_is_rejected_and_extension_can_be_allowed(model):
    extension = "chrome-extension://abc"
    with run_server({"correct": model}, origins=[extension]) as client:
        for origin in ("https://other.example", "null", "chrome-extension://xyz"):
            assert post_check(client, {"origin": origin}).status_code == 403
        assert post_check(client, {"host": "other.example"}).status_code == 403
        cross_site_headers = {"sec-fetch-site": "cross-site"}
        assert client.get("/v2/check", params=FORM, headers=cross_site_headers).status_code == 403
        allowed = post_check(client, cross_site_headers | {"origin": extension})
        assert allowed.is_success
        assert allowed.headers["access-control-allow-origin"] == extension


def test_size_limit_timeout_and_model_failure(get_model_path, monkeypatch, caplog):
    model, unblock_event = load_corrector(get_model_path), threading.Event()

    def raise_error(texts, options):
        unblock_event.wait(60)
        raise RuntimeError(texts[0])

    with run_server({"correct": model}, max_body=0.001, timeout=0.5) as client:
        assert post_check(client, text="a" * 2000).status_code == 413
        assert client.get("/v2/check", params=FORM | {"text": "a" * 2000}).status_code == 413
        monkeypatch.setattr(model, "predict", raise_error)
        timed_out = post_check(client)
        unblock_event.set()
        assert (timed_out.status_code, post_check(client).status_code) == (504, 500)
    assert ("RuntimeError" in caplog.text, "parcel" in caplog.text) == (True, False)


def test_command_handles_java_client_and_logs_no_text(get_model_path):
    options = ["--language", "correct-fast=en", "--allow-origin", "moz-extension://a-1"]
    command = [sys.executable, "-m", "dunnock", "serve", get_model_path("correct"), "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*command, *options], text=True, **pipes) as server:
        try:
            port = re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline())[1]
            assert server.stdout.readline() == "Ready.\n"
            upgrade_headers = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c"}
            with create_client(f"http://127.0.0.1:{port}") as client:
                for _ in range(2):
                    assert (
                        apply_matches(TEXT, post_check(client, upgrade_headers).json()["matches"])
                        == CORRECTED_TEXT
                    )
                assert client.get("/v2/check", params=FORM).is_success
                assert client.get("/v2/check", params={"text": "secret"}).status_code == 400
            form = urlencode(FORM)
            headers = upgrade_headers | {"host": "localhost", "content-length": len(form)}
            lines = [f"{name}: {value}\r\n" for name, value in headers.items()]
            with socket.create_connection(("127.0.0.1", int(port)), timeout=60) as connection:
                connection.sendall(
                    f"POST /v2/check HTTP/1.1\r\n{''.join(lines)}\r\n{form}".encode()
                )
                assert b" 200 " in connection.recv(1000)
            server.terminate()
            assert (server.wait(60), server.stdout.read()) == (0, "")
        finally:
            server.kill()


@pytest.mark.parametrize("block", ["```\n" + "my parcel is\n\n" * 400 + "```", "    my parcel is"])
def test_long_text_is_not_split_in_or_before_a_code_block(client, block):
    prefix = "The invoice is not bad. " * 100 + "\n\n" + block + "\n\n"
    matches = post_check(client, text=prefix + TEXT).json()["matches"]
    assert apply_matches(prefix + TEXT, matches) == prefix + CORRECTED_TEXT
