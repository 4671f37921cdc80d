// Number and metric formatting. The server sends a non-finite number as null.

export const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;

export const formatNumber = (value) => value?.toLocaleString("en") ?? "not finite";

export const formatMetricName = (metric) =>
  ({ accuracy: "accuracy", macro_f1: "macro-F1", chrf: "chrF", perplexity: "perplexity" })[metric] ??
  metric.toUpperCase();

/** Scores are stored as fractions and displayed out of 100, except perplexity. */
export const scaleScore = (metric, score) => (metric === "perplexity" ? score : 100 * score);

export function formatScore(metric, score, digits = 1) {
  if (score === null) return formatNumber(score);
  const unit = ["perplexity", "bleu", "chrf", "spearman"].includes(metric) ? "" : "%";
  return scaleScore(metric, score).toFixed(digits) + unit;
}
