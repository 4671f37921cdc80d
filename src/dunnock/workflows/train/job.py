"""A training job: train, export, calibrate, score and record one run. Requires PyTorch."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dunnock.config.task_settings import EncoderTaskSettings, TaskSettings
from dunnock.core.errors import TrainingError
from dunnock.core.messages import format_count, log
from dunnock.core.metrics import get_metric
from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.examples import Example
from dunnock.runs.directory import RunDirectory
from dunnock.runtime.graph import Graph, memoize_graph, open_graphs
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model import Model
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.capabilities import FineTunable, GradientTrainable, MetricsCallback, Replayable
from dunnock.tasks.task import Task
from dunnock.training.batch_scheduler import ShardLoader
from dunnock.training.distributed import ProcessGroup
from dunnock.training.export import Evaluator, Exporter
from dunnock.training.hardware import limit_threads, use_seed
from dunnock.training.learner import Learner
from dunnock.training.trainer import Trainer
from dunnock.workflows.distill.pseudo_labeling import mix_examples
from dunnock.workflows.train import fine_tuning
from dunnock.workflows.train.holdout import hold_out, split_folds
from dunnock.workflows.train.run_lifecycle import (
    RunOptions,
    execute_run,
    measure_texts_per_second,
)
from dunnock.workflows.train.scores import Fold, RunScorer
from dunnock.workflows.train.streaming import ShardedDataset

Examples = Sequence[Example[Any]]
EXPORT_SAMPLE_SIZE = 100
"""The number of examples on which the export is verified."""
FOLD_COUNT = 5


class DataSplits(NamedTuple):
    all: Examples
    train: Examples
    dev: Examples
    held_out: Examples
    """The dev examples if they were held out from the training data, otherwise empty."""
    replay: Examples
    replay_dev: Examples

    @property
    def combined_dev(self) -> Examples:
        return [*self.dev, *self.replay_dev]


@dataclass
class TrainingJob:
    task: Task[Any, Any, Any]
    settings: TaskSettings
    manifest: Manifest
    threads: int
    base_model: Model[Any] | None = None
    """The model to fine-tune."""
    pseudo_examples: Examples = ()
    """Pseudo-labelled examples, in addition to the gold ones. They are never held out."""
    stream: ShardedDataset | None = None
    """The remaining shards, if the examples are only the first shard."""
    originals: Mapping[int, Example[Any]] = field(default_factory=dict)
    """See `RunScorer.originals`."""
    _process_group: ProcessGroup = field(default_factory=ProcessGroup)
    _calibration: dict[str, Any] | None = None
    """The base model's calibration, used where dev cannot determine one."""
    _record_metrics: MetricsCallback = field(init=False)

    def run(
        self, run_options: RunOptions, examples: Examples, dev: Examples, replay: Examples
    ) -> RunDirectory:
        """Run the job on rank 0. `replay` is training data of the base model."""
        self._process_group.broadcast(self._compute_digest())
        run = self._execute_run(run_options, examples, dev, replay)
        if self._process_group.world_size > 1:
            self._process_group.broadcast(None)
            self._process_group.broadcast_bytes(run.model_path.read_bytes())
        return run

    def run_worker(self, examples: Examples, user_dev: Examples, replay: Examples) -> ModelFile:
        """Join each training stage that rank 0 starts, and return the final model file."""
        if self._process_group.broadcast() != self._compute_digest():
            raise TrainingError(
                f"Process {self._process_group.rank} has other data or settings than rank 0. "
                "Start every process with the same command and the same files."
            )
        splits = self._split_data(examples, user_dev, replay)
        while stage := self._process_group.broadcast():
            with use_seed(self.manifest.seed):
                self._create_trainer(stage, splits, Path())[1].run_worker()
        return ModelFile.from_bytes(self._process_group.broadcast_bytes())

    def _compute_digest(self) -> str:
        manifest_json = self.manifest.model_dump_json(include={"task", "settings", "data", "seed"})
        return hashlib.sha256(manifest_json.encode()).hexdigest()

    def _execute_run(
        self, run_options: RunOptions, examples: Examples, dev: Examples, replay: Examples
    ) -> RunDirectory:
        identity: list[Any] = [self.base_model and self.base_model.file.compute_fingerprint()]
        run_options = run_options.add_metadata(threads=self.threads)
        # The process count multiplies the batch size.
        if self._process_group.world_size > 1:
            run_options = run_options.add_metadata(processes=self._process_group.world_size)
            identity.append(self._process_group.world_size)

        def build_model(
            run: RunDirectory, record_metrics: MetricsCallback
        ) -> tuple[ModelFile, dict[str, Any]]:
            self._record_metrics = record_metrics
            with limit_threads(self.threads):
                file, run_stats = self._build_model(run, examples, dev, replay)
                inputs = [example.get_input() for example in (dev or examples)[:2000]]
                speed = measure_texts_per_second(self.task.model(file, threads=1), inputs)
            return file, run_stats | {"texts_per_second": speed}

        return execute_run(run_options, self.manifest, identity, build_model)

    def _build_model(
        self, run: RunDirectory, examples: Examples, user_dev: Examples, replay: Examples
    ) -> tuple[ModelFile, dict[str, Any]]:
        splits = self._split_data(examples, user_dev, replay)
        self._log_splits(splits)
        if self.base_model and not splits.replay_dev:
            base_manifest = self.base_model.file.manifest
            self._calibration = fine_tuning.inherit_calibration(base_manifest, self.manifest.labels)

        learner, trainer = self._fit_network(run, "fit", splits)
        file = self._export_model(learner, trainer, splits)
        if splits.dev:
            file = file.replace_manifest(scores=self._evaluate_model(file, trainer, splits))
        if self.settings.training.minutes is not None:
            settings = self._get_reproducible_settings(trainer.schedule.plan)
            file = file.replace_manifest(settings=settings)
        elif splits.held_out and self._compute_data_size(examples) < self.settings.refit_below:
            file = self._refit(run, file.manifest, trainer, splits)

        hardware = {"device": str(trainer.device), "precision": trainer.optimizer.precision}
        return file, hardware | {"steps": trainer.state.step, "best_step": trainer.state.best_step}

    def _log_splits(self, splits: DataSplits) -> None:
        if not splits.dev:
            log.warning(
                "There are no dev examples, so the model has no score and is not calibrated."
            )
        train_count = len(splits.train) + (self.stream.example_count if self.stream else 0)
        log.info(
            "Training on %s; %s for dev.",
            format_count(train_count, "example"),
            f"{len(splits.dev):,}",
        )

    def _refit(
        self, run: RunDirectory, manifest: Manifest, trainer: Trainer, splits: DataSplits
    ) -> ModelFile:
        """Train on all examples, up to the point of the schedule at which dev scored best."""
        best_step, scores = trainer.state.best_step, manifest.scores
        until = best_step / trainer.schedule.get_total_steps(best_step)

        def train_stage(stage: str) -> ModelFile:
            learner, _ = self._fit_network(run, stage, splits, until)
            exporter = Exporter(learner, manifest, self._create_sample_evaluator(splits))
            return exporter.build_file(manifest.kept_in_float)

        if self._should_cross_validate(splits):
            fold_splits = self._split_folds(splits)
            log.info("Cross-validating on %d folds, since dev is small.", len(fold_splits))
            folds = (
                Fold(self.task.model(train_stage(f"fold-{index}"), threads=1), fold.train, fold.dev)
                for index, fold in enumerate(fold_splits)
            )
            held_out = {key: scores[key] for key in ("score", "examples", "on")}
            scores = self._scorer.score_folds(folds) | {
                "on": "cross-validated",
                "held_out": held_out,
            }
        log.info("Training again on all %s.", format_count(len(splits.all), "example"))
        return train_stage("refit").replace_manifest(scores=scores | {"refit": True})

    def _create_sample_evaluator(self, splits: DataSplits) -> Evaluator:
        examples = splits.combined_dev or splits.train
        return partial(self._evaluate, dev=examples[:: -(-len(examples) // EXPORT_SAMPLE_SIZE)])

    def _should_cross_validate(self, splits: DataSplits) -> bool:
        """Pseudo-labelled, replayed and streamed data would make each fold a long training."""
        min_dev_size = (
            self.settings.cross_validate_below
            if isinstance(self.settings, EncoderTaskSettings)
            else 0
        )
        has_other_data = self.pseudo_examples or splits.replay or self.stream or not self._has_gold
        if has_other_data or len(splits.dev) >= min_dev_size or self._is_data_seen_by_base_model():
            return False
        return len(self._split_folds(splits)) > 1

    def _split_folds(self, splits: DataSplits) -> list[DataSplits]:
        return [
            splits._replace(train=train, dev=dev, held_out=dev)
            for train, dev in split_folds(splits.all, self.task.get_strata, FOLD_COUNT)
        ]

    @property
    def _has_gold(self) -> bool:
        return any(record.role == "train" for record in self.manifest.data)

    def _compute_data_size(self, examples: Examples) -> int:
        streamed_size = self.stream.character_count if self.stream else 0
        return streamed_size + sum(
            example.get_size() for example in (*examples, *self.pseudo_examples)
        )

    def _split_data(self, examples: Examples, user_dev: Examples, replay: Examples) -> DataSplits:
        train, dev = (examples, user_dev) if user_dev else self._hold_out(examples)
        replay, replay_dev = self._hold_out(replay)
        held_out = [] if user_dev else dev
        return DataSplits(
            examples,
            train,
            dev,
            held_out,
            fine_tuning.sample_replay_examples(replay, examples),
            replay_dev,
        )

    def _hold_out(self, examples: Examples) -> tuple[Examples, Examples]:
        if not examples:
            return [], []
        return hold_out(
            examples, self.task.get_strata, self.settings.held_out, self.settings.split_version
        )

    def _fit_network(
        self, run: RunDirectory, stage: str, splits: DataSplits, until: float = 1
    ) -> tuple[Learner, Trainer]:
        dev = splits.combined_dev if stage == "fit" else []

        def compute_dev_objective() -> float:
            current_file = ModelFile(self.manifest, learner.get_arrays())
            return self._evaluate(current_file, learner.run_as_graph, dev).objective

        record_metrics = self._record_metrics if stage == "fit" else lambda history: None
        self._process_group.broadcast(stage)
        with use_seed(self.manifest.seed):
            learner, trainer = self._create_trainer(stage, splits, run.get_checkpoint_path(stage))
            trainer.run(compute_dev_objective if dev else None, record_metrics, until)
            learner.finalize()
        return learner, trainer

    def _create_trainer(
        self, stage: str, splits: DataSplits, checkpoint: Path
    ) -> tuple[Learner, Trainer]:
        """Only the "refit" stage trains on held-out texts, gold or pseudo-labelled."""
        if stage.startswith("fold-"):
            splits = self._split_folds(splits)[int(stage.removeprefix("fold-"))]
        new_examples, held_out = (
            (splits.all, []) if stage == "refit" else (splits.train, splits.held_out)
        )
        base_model, stream, held_out_keys = (
            self.base_model,
            self.stream,
            set(map(Example.compute_duplicate_key, held_out)),
        )
        if base_model and isinstance(self.task, Replayable):
            rehearsal_examples = new_examples[: round(self.settings.rehearsal * len(new_examples))]
            new_examples = [
                *new_examples,
                *self.task.create_replay_examples(base_model, rehearsal_examples),
            ]
        pseudo_examples = [
            example
            for example in self.pseudo_examples
            if example.compute_duplicate_key() not in held_out_keys
        ]
        first_shard = self.task.filter_examples(
            [
                *mix_examples(new_examples, pseudo_examples, self.settings.teaching.gold_share),
                *splits.replay,
            ]
        )

        def load_shard(shard_index: int) -> Examples:
            if not (stream and shard_index):
                return first_shard
            examples: Examples = stream.load_shard(shard_index - 1, held_out)
            examples = (
                self.task.impute_annotations(base_model, examples)
                if base_model and examples and isinstance(self.task, FineTunable)
                else examples
            )
            return examples and self.task.filter_examples(examples)

        first_shard_size = max(sum(example.get_size() for example in first_shard), 1)
        shard_loader = (
            ShardLoader(
                1 + stream.extra_shard_count,
                load_shard,
                1 + stream.character_count / first_shard_size,
            )
            if stream
            else None
        )
        assert isinstance(self.task, GradientTrainable)
        learner = self.task.create_learner(
            first_shard, self.settings, self.manifest, base_model.file if base_model else None
        )
        seed, training_settings = self.manifest.seed, self.settings.training
        return learner, Trainer(
            learner, training_settings, seed=seed, checkpoint_path=checkpoint, shards=shard_loader
        )

    def _export_model(self, learner: Learner, trainer: Trainer, splits: DataSplits) -> ModelFile:
        dev, evaluate_sample = splits.combined_dev, self._create_sample_evaluator(splits)
        exporter = Exporter(learner, self.manifest, evaluate_sample)
        evaluate = partial(self._evaluate, dev=dev) if dev else evaluate_sample
        float_layers = exporter.choose_float_layers(
            evaluate, trainer.state.best_score if dev else None
        )
        return self._calibrate(exporter.build_file(float_layers), dev).file

    def _calibrate(self, file: ModelFile, dev: Examples, graph: Graph | None = None) -> Model[Any]:
        graph = graph or open_graphs(file.graphs, file.arrays)
        # Calibration and scoring run the graph on the same inputs, so memoize it.
        model: Model[Any] = self.task.model(file, threads=1, graph=graph and memoize_graph(graph))
        is_fixed = self._calibration is not None and bool(self.manifest.labels)
        dev_calibration = self.task.fit_calibration(model, dev) if dev and not is_fixed else {}
        calibration = (self._calibration or {}) | dev_calibration
        return model.with_calibration(calibration) if calibration else model

    def _evaluate(self, file: ModelFile, graph: Graph | None, dev: Examples) -> Evaluation:
        """Calibrate on `dev` before scoring, since thresholds change the predictions."""
        return self.task.evaluate(self._calibrate(file, dev, graph), dev)

    @property
    def _scorer(self) -> RunScorer:
        return RunScorer(self.task, self.base_model, self.originals)

    def _evaluate_model(
        self, file: ModelFile, trainer: Trainer, splits: DataSplits
    ) -> dict[str, Any]:
        model, dev = self.task.model(file, threads=1), list(splits.dev)
        has_all_examples = not (self.base_model or self.pseudo_examples or self.stream)
        if splits.held_out and has_all_examples and self.settings.split_version > 1:
            dev += self.task.create_unseen_label_examples(splits.all, len(dev))
        scores = self._scorer.score_split(Fold(model, splits.train, dev))
        if splits.replay_dev:
            scores["rehearsed"] = [
                self.task.evaluate(scored_model, splits.replay_dev).score
                for scored_model in (self.base_model, model)
            ]
        # `to_objective` is its own inverse, so this recovers the score before quantization.
        if not self.base_model and scores["examples"] == len(splits.dev):
            scores["unrounded"] = get_metric(scores["metric"]).to_objective(
                trainer.state.best_score
            )
        if not splits.held_out:
            return scores | {"on": "dev"}
        if self._is_data_seen_by_base_model():
            log.warning("The base model was trained on this data, so the score is inflated.")
            return scores | {"on": "previously learned"}
        return scores | {"on": "held-out" if self._has_gold else "held-out, teacher-labelled"}

    def _is_data_seen_by_base_model(self) -> bool:
        """Whether the base model learned a training file whole, including its held-out part."""
        if self.base_model is None:
            return False
        base = self.base_model.file.manifest
        if base.scores.get("on") == "held-out" and not base.scores.get("refit"):
            return False
        hashes = {record.sha256 for record in self.manifest.data if record.role == "train"}
        return any(record.role == "train" and record.sha256 in hashes for record in base.data)

    def _get_reproducible_settings(self, plan: list[tuple[int, int]]) -> dict[str, Any]:
        """Return a time-limited run's settings, with its step `plan` instead of its minutes."""
        overrides = {"training.minutes": None, "training.plan": plan, "refit_below": 0}
        return self.settings.build(self.manifest.settings, overrides).model_dump(mode="json")
