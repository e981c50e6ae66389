"""Write the events of the yield ratio in docs/yield-ratio.md.

Two narrow peaks stand on a combinatorial background, as the psi(2S) and the X(3872) do in the
J/psi pi pi mass.
"""

from pathlib import Path

import numpy as np

LOW, HIGH = 3.62, 3.94
#: For each particle: its mass, its resolution, its efficiency and how many were produced.
PARTICLES = {"psi": (3.6861, 0.0042, 0.20, 10_000), "X": (3.8717, 0.0052, 0.25, 1_200)}
GENERATED, BACKGROUND = 15_000, 5_000


def reconstructed(rng: np.random.Generator, name: str, produced: int) -> np.ndarray:
    """Return the masses of the particles that are found. A fifth of them are measured poorly."""
    mass, resolution, efficiency, _ = PARTICLES[name]
    widths = rng.choice([1, 2.2], rng.binomial(produced, efficiency), p=[0.8, 0.2])
    return rng.normal(mass, resolution * widths)


def main() -> None:
    """Draw the data and the simulation."""
    rng, folder = np.random.default_rng(0), Path(__file__).parent / "charmonium"
    grid = np.linspace(LOW, HIGH, 2001)
    below = np.cumsum((grid - 3.45) ** 1.5 * np.exp(-3 * grid))
    masses = [np.interp(rng.uniform(below[0], below[-1], rng.poisson(BACKGROUND)), below, grid)]
    for name, (*_, produced) in PARTICLES.items():
        masses.append(reconstructed(rng, name, rng.poisson(produced)))
        np.savetxt(
            folder / f"{name}.csv",
            reconstructed(rng, name, GENERATED),
            "%.5f",
            header="m",
            comments="",
        )
    data = rng.permutation(np.concatenate(masses))
    np.savetxt(folder / "data.csv", data, "%.5f", header="m", comments="")


if __name__ == "__main__":
    main()
