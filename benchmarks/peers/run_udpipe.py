"""UDPipe 1 with its default models, trained for one epoch: valid for speed, not for accuracy."""

from pathlib import Path

from protocol import dispatch_job, measure_throughput
from ufal import udpipe


def train(train, model):
    reader, sentences = udpipe.InputFormat.newConlluInputFormat(), udpipe.Sentences()
    reader.setText(train)
    while reader.nextSentence(sentence := udpipe.Sentence()):
        sentences.append(sentence)
    options = "epochs=1", "iterations=1", "iterations=1"
    model_bytes = udpipe.Trainer.train(
        "morphodita_parsito", sentences, udpipe.Sentences(), *options
    )
    Path(model).write_bytes(model_bytes)


def measure_speed(model, texts):
    udpipe_model, default = udpipe.Model.load(model), udpipe.Pipeline.DEFAULT
    process = udpipe.Pipeline(udpipe_model, "tokenize", default, default, "conllu").process
    return measure_throughput(
        texts, predict_batch=lambda batch: process("\n\n".join(batch)), predict_one=process
    )


dispatch_job(train=train, time=measure_speed)
