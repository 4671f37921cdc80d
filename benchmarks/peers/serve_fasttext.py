"""fastText behind a tuned FastAPI route: async, typed, uvloop, httptools and no access log."""

import re
import sys

import fasttext
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

model, app = fasttext.load_model(sys.argv[1]), FastAPI()


class Request(BaseModel):
    texts: list[str]


class Result(BaseModel):
    text: str
    label: str
    score: float


class PredictResponse(BaseModel):
    results: list[Result]


@app.get("/ready")
async def ready():
    return {}


@app.post("/predict", response_model=PredictResponse)
async def predict(request: Request):
    preprocessed = [" ".join(re.findall(r"\w+|[^\w\s]", text.lower())) for text in request.texts]
    predictions = zip(request.texts, *model.predict(preprocessed), strict=True)
    return {
        "results": [
            {"text": text, "label": label.removeprefix("__label__"), "score": float(scores[0])}
            for text, (label,), scores in predictions
        ]
    }


uvicorn.run(app, port=int(sys.argv[-1]), access_log=False, proxy_headers=False, server_header=False)
