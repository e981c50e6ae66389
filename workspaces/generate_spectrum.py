"""Write spectrum.csv: a simulated falling mass spectrum with a slight bump."""

from pathlib import Path

import numpy as np
from scipy.special import ndtr

EDGES = np.arange(100, 192, 2)
BACKGROUND, SIGNAL, MASS, WIDTH = 40_000, 250, 140, 2.5


def expected_counts():
    """Return a falling curve that no formula shape matches exactly, plus a Gaussian peak."""
    falling = -np.diff(np.exp(-np.sqrt(EDGES / 0.8)) * (1 + 0.8 * ((EDGES - 130) / 100) ** 2))
    return BACKGROUND * falling / falling.sum() + SIGNAL * np.diff(ndtr((EDGES - MASS) / WIDTH))


if __name__ == "__main__":
    counts = np.random.default_rng(7).poisson(expected_counts())
    rows = [f"{lo},{hi},{n}\n" for lo, hi, n in zip(EDGES[:-1], EDGES[1:], counts, strict=True)]
    header = "mass low [GeV],mass high [GeV],events\n"
    Path(__file__).with_name("spectrum.csv").write_text(header + "".join(rows))
