"""SetFit as in its paper: 20 positive and 20 negative pairs per example, 1 epoch, batch size 16."""

import tempfile
import time

from datasets import Dataset
from protocol import dispatch_job
from setfit import SetFitModel, Trainer, TrainingArguments


def train(encoder, pairs, test):
    start_time = time.perf_counter()
    model = SetFitModel.from_pretrained(encoder)
    data = Dataset.from_list([{"text": text, "label": label} for text, label in pairs])
    with tempfile.TemporaryDirectory() as directory:
        arguments = TrainingArguments(
            directory, batch_size=16, num_iterations=20, save_strategy="no", report_to="none"
        )
        Trainer(model, arguments, train_dataset=data).train()
    seconds = time.perf_counter() - start_time
    return list(map(str, model.predict(test))), seconds


dispatch_job(train=train)
