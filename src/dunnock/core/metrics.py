"""Evaluation metrics: the only place that knows a score's direction and display scale."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    name: str
    display_name: str
    higher_is_better: bool = True
    scale: float = 100
    """The factor from a stored score to a displayed one: 100 for fractions, otherwise 1."""
    unit: str = "%"

    def to_objective(self, score: float) -> float:
        """Convert `score` so that higher is better. The conversion is its own inverse."""
        if self.higher_is_better:
            return score
        return 1 / score if self.scale == 1 else 1 - score

    def to_display_scale(self, score: float) -> float:
        return self.scale * score

    def format_score(self, score: float, digits: int = 1) -> str:
        return f"{self.to_display_scale(score):.{digits}f}{self.unit}"


_METRICS: dict[str, Metric] = {}


def register_metric(metric: Metric) -> None:
    _METRICS[metric.name] = metric


def get_metric(name: str) -> Metric:
    """An unregistered `name`, such as "accuracy", is a fraction for which higher is better."""
    return _METRICS.get(name) or Metric(name, name.replace("_f1", "-F1").replace("_", " "))


for _name in ("f1", "f0.5", "las", "uas", "upos", "xpos"):
    register_metric(Metric(_name, _name.upper()))
for _display_name in ("BLEU", "chrF", "Spearman"):
    register_metric(Metric(_display_name.lower(), _display_name, unit=""))
for _name in ("perplexity", "running_perplexity", "bits_per_character"):
    register_metric(Metric(_name, _name.replace("_", " "), False, scale=1, unit=""))
