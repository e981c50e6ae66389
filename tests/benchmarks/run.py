"""Run the benchmarks on one core, and print their tables: run.py [SECTION ...]."""

import logging
import os
import sys
from importlib import import_module
from pathlib import Path

SECTIONS = {
    "corpus": "fit_times",
    "fresh": "fit_times",
    "inference": "inference_times",
    "others": "other_times",
    "toys": "toy_times",
    "unbinned": "toy_times",
    "search": "search_times",
    "waiting": "waiting_times",
    "slow": "waiting_times",
    "examples": "waiting_times",
    "datacards": "datacard_times",
    "diphoton_fits": "peak_times",
    "other_peak_fits": "peak_times",
    "heavy_weights": "hard_data",
    "negative_weights": "hard_data",
    "sparse_tails": "hard_data",
    "envelope": "envelope_times",
    "other_envelopes": "envelope_times",
    "hybrid": "toy_limit_times",
    "scans": "search_times",
    "formula_growth": "formula_growth",
    "categories": "growth",
    "memory": "growth",
    "growth": "growth",
    "verbs": "verb_times",
    "scale": "scaling",
    "reliability": "reliability",
    "margin": "margin_coverage",
    "shared_distortion": "margin_coverage",
    "default_path": "margin_coverage",
    "reviewing": "review_times",
    "counting": "counting_accuracy",
    "goodness": "goodness_calibration",
    "review": "review_verdicts",
    "peaks": "peak_search",
}


def main(wanted):
    if unknown := set(wanted) - set(SECTIONS):
        raise SystemExit(f"no section {', '.join(unknown)}: choose from {', '.join(SECTIONS)}")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", RAYON_NUM_THREADS="1")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # commands would compile their source each time
    sys.path.append(str(Path(__file__).parents[1]))
    logging.disable()  # pyhf logs whole matrices when a fit fails
    measure = import_module("measure")
    if not measure.CORPUS.is_dir():
        raise SystemExit("the benchmarks need the published likelihoods in ../shared")
    os.sched_setaffinity(0, {max(measure.ALL_CORES)})
    for section in wanted or SECTIONS:
        getattr(import_module(SECTIONS[section]), section)()


if __name__ == "__main__":
    main(sys.argv[1:])
