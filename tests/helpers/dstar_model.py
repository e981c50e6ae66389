"""A very wide model: the R(D*) templates, with a staterror parameter in each of 5,120 bins."""

import hist
import numpy as np
import uproot

import bernhf

FORM_FACTORS = {f"v{k}": f"_v{k}" for k in (1, 2, 3)}
# Sample: its histogram, its starting yield as a share of the data, and its variations.
SAMPLES = {
    "normalisation": ("h_sigmu", 0.85, FORM_FACTORS),
    "D1": ("h_D1", 0.05, {"isgur_wise": "IW"}),
    "misidentified": ("h_misID", 0.06, {}),
    "signal": ("h_sigtau", 0.04, FORM_FACTORS | {"v4": "_v4"}),
}
EMPTY_BIN_YIELD = 0.25


def dstar_workspace(shared_folder, every=1):
    """Build the model from every `every`-th bin.

    Seven bins in ten have no simulated event, and a staterror there would be fixed. So each gets
    0.25 +- 0.25 events, about one simulated event, in the sample `floor`: all parameters are free.
    """
    with uproot.open(shared_folder / "spectra" / "dstar-templates-5120-bins.root") as file:
        stored = {
            key: (file[key].values(), file[key].variances()) for key in file.keys(cycle=False)
        }

    def thinned(values, variances):
        made = hist.Hist.new.Regular(len(values[::every]), 0, len(values), label="bin").Weight()
        made[...] = np.column_stack([values[::every], variances[::every]])
        return made

    samples = {}
    for name, (key, share, variations) in SAMPLES.items():
        samples[name] = {
            "source": thinned(*stored[key]),
            "scale": share * stored["h_data"][0].sum() / stored[key][0].sum(),
            "normfactor": None if name == "signal" else f"norm_{name}",
            "staterror": "staterror",
            "variations": {
                nuisance: {
                    "up": thinned(*stored[f"{key}{suffix}p"]),
                    "down": thinned(*stored[f"{key}{suffix}m"]),
                }
                for nuisance, suffix in variations.items()
            },
        }
    empty = sum(stored[key][1] for key, _, _ in SAMPLES.values()) == 0
    floor = EMPTY_BIN_YIELD * empty
    samples["floor"] = {"source": thinned(floor, floor**2), "staterror": "staterror"}
    signal = samples.pop("signal")
    data = thinned(*stored["h_data"])
    return bernhf.build(data, backgrounds=samples, signal=signal, polynomial=[])
