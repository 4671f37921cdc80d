"""Integrations: scikit-learn, data frames, the Hugging Face hub and model cards."""

import hashlib
import pickle
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import samples
import yaml
from markdown_it import MarkdownIt
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import dunnock
from dunnock.estimator import TextClassifier

TEXTS, LABELS = map(list, zip(*samples.generate_tickets(), strict=True))


def create_estimator():
    return TextClassifier(settings=samples.get_tiny_settings("classify"), threads=1)


def test_the_estimator_works_in_cross_validation_and_a_search():
    assert (
        cross_val_score(create_estimator(), TEXTS, LABELS, cv=3, scoring="roc_auc_ovr").min() > 0.95
    )
    frame = pd.DataFrame({"id": range(len(TEXTS)), "subject": None, "body": TEXTS})
    column_selector = ColumnTransformer([("text", "passthrough", ["subject", "body"])])
    grid = {"textclassifier__preset": ["fast", "bow"]}
    search = GridSearchCV(make_pipeline(column_selector, create_estimator()), grid, cv=2).fit(
        frame, LABELS
    )
    assert pickle.loads(pickle.dumps(search)).score(frame, LABELS) > 0.95
    assert not list(Path().iterdir())


@pytest.mark.parametrize("classes", [[2, 10, 1], ["a", "A", " a,b"], [2.0, -1.0, 0.0]], ids=str)
def test_predictions_keep_the_original_class_values(classes):
    y = np.array([classes[sorted(samples.TOPICS).index(label)] for label in LABELS])
    fitted = create_estimator().fit(TEXTS, y)
    assert (fitted.predict(TEXTS) == y).mean() > 0.95
    assert (
        fitted.classes_[fitted.predict_proba(TEXTS).argmax(axis=1)] == fitted.predict(TEXTS)
    ).all()


def test_a_matrix_of_labels_is_multi_label():
    y = np.array([[x in text for x in ("parcel", "invoice", "never")] for text in TEXTS], int)
    fitted = create_estimator().fit(TEXTS, y)
    assert fitted.score(TEXTS, y) > 0.9
    assert fitted.predict_proba(TEXTS[:2]).shape == (2, 3)


def test_estimator_reports_invalid_usage():
    with pytest.raises(NotFittedError):
        create_estimator().predict(TEXTS)
    with pytest.raises(dunnock.DataError, match="raw texts, not float"):
        create_estimator().fit(np.ones((len(LABELS), 2)), LABELS)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_frames_and_their_columns_are_input(library, get_model_path):
    frame = library.DataFrame({"text": TEXTS, "label": LABELS})
    model = samples.train("classify", frame)
    assert (
        model.file.compute_fingerprint()
        == dunnock.load(get_model_path("classify")).file.compute_fingerprint()
    )
    assert list(model.pipe(frame["text"])) == list(model.pipe(TEXTS))
    assert dunnock.evaluate(model, frame).score > 0.95
    assert (
        create_estimator().fit(frame["text"], frame["label"]).score(frame["text"], frame["label"])
        > 0.95
    )


def test_a_file_on_the_hub_is_fetched_once(get_model_path, tmp_path, monkeypatch, cli):
    content = get_model_path("classify").read_bytes()

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            exists = self.path == "/ada/tickets/resolve/v1/small/model.dunnock"
            self.send_response(200 if exists else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content) * exists))
            self.send_header("X-Error-Code", "" if exists else "RepoNotFound")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

        def log_message(self, *arguments):
            pass

    address = "hf://ada/tickets@v1/small/model.dunnock"
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        url = f"http://127.0.0.1:{hub.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name, value in {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
        }.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        assert dunnock.load(address)("my parcel").label == "delivery"
        assert "has no file" in cli("info", "hf://ada/other/model.dunnock").err
        hub.shutdown()
    assert cli("predict", address, "--text", "my parcel", "--format", "text").out == "delivery\n"
    assert "names no file" in cli("info", "hf://ada/tickets").err


def test_model_card_has_metadata_and_escapes_labels(cli):
    hostile = "<b>x</b> | [a](http://b.example) *c*"
    data = [
        (text, hostile if label == "login" else label) for text, label in samples.generate_tickets()
    ]
    model = samples.train(
        "classify", data, settings={"licence": 'CC "BY": 4.0'}, output="m.dunnock"
    )
    _, front, body = cli("info", "m.dunnock", "--card").out.split("---\n", 2)
    assert yaml.safe_load(front)["pipeline_tag"] == "text-classification"
    page = MarkdownIt().enable("table").render(body)
    assert "<td>&lt;b&gt;x&lt;/b&gt; | [a](http://b.example) *c*</td>" in page
    assert f"{model.file.manifest.scores['score']:.1%} accuracy" in page
    assert "CC &quot;BY&quot;: 4.0" in page
