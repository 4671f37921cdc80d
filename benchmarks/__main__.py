"""`python -m benchmarks [NAME]...` prints Markdown tables. Keep the machine otherwise idle."""

import os
import sys

# The numerical libraries read these variables on import.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

from benchmarks import (
    cascade,
    classify,
    correct,
    correct_distillation,
    distillation,
    end_to_end,
    faults,
    lm,
    mapping,
    parse,
    precision,
    pretrained,
    process,
    serving,
    tag,
    translate,
    translate_training,
    tuning,
    unsupervised,
    vectors,
)

BENCHMARKS = {
    "classify-accuracy": classify.benchmark_accuracy,
    "classify-speed": classify.benchmark_speed,
    "classify-presets": classify.benchmark_presets,
    "tag-accuracy": tag.benchmark_accuracy,
    "tag-speed": tag.benchmark_speed,
    "tag-presets": tag.benchmark_presets,
    "parse-accuracy": parse.benchmark_accuracy,
    "parse-variants": parse.benchmark_variants,
    "parse-adaptation": parse.benchmark_adaptation,
    "parse-training": parse.benchmark_training_time,
    "parse-speed": parse.benchmark_speed,
    "parse-costs": parse.benchmark_threads_and_conllu,
    "parse-commands": parse.benchmark_commands,
    "best-accuracy": pretrained.benchmark_accuracy,
    "best-speed": pretrained.benchmark_speed,
    "best-few": pretrained.benchmark_few_shot,
    "embed": pretrained.benchmark_embed,
    "students": distillation.benchmark_students,
    "without-labels": distillation.benchmark_without_labels,
    "cascade": cascade.benchmark_cascade,
    "tune": tuning.benchmark_search,
    "translate-accuracy": translate.benchmark_accuracy,
    "translate-speed": translate.benchmark_speed,
    "translate-training": translate_training.benchmark_speed,
    "unsupervised": unsupervised.benchmark_accuracy,
    "correct-accuracy": correct.benchmark_accuracy,
    "correct-adapted": correct.benchmark_fine_tuned,
    "correct-distilled": correct_distillation.benchmark_distillation,
    "correct-french": correct_distillation.benchmark_french,
    "correct-speed": correct.benchmark_speed,
    "lm-perplexity": lm.measure_perplexity,
    "lm-encoder": lm.measure_as_encoder,
    "vectors-quality": vectors.benchmark_quality,
    "vectors-speed": vectors.benchmark_speed,
    "vectors-neighbours": vectors.benchmark_neighbours,
    "vectors-formats": vectors.check_formats,
    "vectors-memory": vectors.benchmark_memory,
    "vectors-gain": vectors.benchmark_downstream_gain,
    "mapping-halves": mapping.benchmark_halves,
    "mapping-large": mapping.benchmark_large_vocabulary,
    "mapping-classifier": mapping.benchmark_classifier_transfer,
    "serve-speed": serving.benchmark_speed,
    "serve-soak": serving.run_soak_test,
    "serve-huge": serving.benchmark_largest_request,
    "faults": faults.run_fault_injection,
    "precision": precision.compare_precisions,
    "wide": end_to_end.benchmark_all_tasks,
    "process": process.benchmark_commands,
    "scale": process.benchmark_large_inputs,
}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"Unknown benchmark {unknown.pop()!r}. Choose from: {', '.join(BENCHMARKS)}.")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n## {name}\n", flush=True)
    BENCHMARKS[name]()
