"""Breakdowns and values by channel, against what Combine 10.6 prints for the same card.

Its commands are `-M MultiDimFit --algo singles --robustFit 1`, alone and from the best fit with
`--freezeParameters allConstrainedNuisances` or `--freezeNuisanceGroups leptons`, and
`-M ChannelCompatibilityCheck`. Its intervals are at 68%, not at one sigma.
"""

import numpy as np
import pytest

import bernhf

CARD = """\
imax 3
jmax 2
kmax *
shapes * * FAKE
bin          ee   mm   control
observation  131  228  820
bin          ee        ee    ee     mm     mm    mm     control  control
process      sig       top   other  sig    top   other  top      other
process      0         1     2      0      1     2      1        2
rate         40        55    20     70     90    25     700      90
lumi   lnN   1.025     -     1.025  1.025  -     1.025  -        1.025
eff_e  lnN   0.9/1.12  1.05  1.05   -      -     -      -        -
eff_m  lnN   -         -     -      1.06   1.03  1.03   -        -
xs     lnN   -         -     1.3    -      -     1.3    -        1.3
top_norm rateParam * top 1
leptons group = eff_e eff_m
"""


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    (card := tmp_path_factory.mktemp("card") / "card.txt").write_text(CARD)
    workspace = bernhf.from_datacard(card)
    return bernhf.interval(workspace, cl=0.68, toys=0, breakdown=True, per_channel=True)


def value_and_errors(interval):
    return [interval.value, interval.value - interval.lower, interval.upper - interval.value]


def test_frozen_nuisances(result):
    r = result.parameters["r"]
    stat, leptons = r.breakdown.stat, r.breakdown.groups["leptons"]
    total = np.array(value_and_errors(r)[1:])
    assert value_and_errors(r) == pytest.approx([1.4960, 0.2227, 0.2370], abs=2e-4)
    assert [stat.minus, stat.plus] == pytest.approx([0.177, 0.183], abs=6e-4)
    without_leptons = np.sqrt(total**2 - np.square([leptons.minus, leptons.plus]))
    assert without_leptons == pytest.approx([0.192, 0.197], abs=6e-4)


def test_channel_compatibility(result):
    printed = {"ee": [1.3411, 0.3655, 0.4108], "mm": [1.5592, 0.2597, 0.2807]}
    assert result.channels.keys() == printed.keys()
    for channel, numbers in printed.items():
        assert value_and_errors(result.channels[channel]) == pytest.approx(numbers, abs=3e-4)
    assert result.compatibility.q == pytest.approx(0.22425, abs=1e-4)
