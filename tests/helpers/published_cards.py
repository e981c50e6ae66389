"""What is known of the real cards in ../shared/combine/cards."""

ONE_BIN = (
    "CollinArbour-aC_datacards/new_mll/2016_HIPM_v9_aC/ww2l2v_13TeV_sr_0j_B0/events/datacard.txt"
)
UNEQUAL_BINS = "StephenChao-datacards/cards/combined_1lep_VH_0lep_v1/VH_SR.txt"

#: The cards whose reference limit is not that of their likelihood, and why.
COMBINE_IS_WRONG = {
    ONE_BIN: "One bin, and a rateParam with no range: the likelihood is flat in r.",
    UNEQUAL_BINS: "Combine's Asimov data, made at r = 0, are fitted best by r = 1.54.",
    "fsetti-ggtt_nonres_cards/SM/SR2.txt": (
        "Combine leaves MH free. With --freezeParameters MH its limit is ours, 1.239."
    ),
    "combine/ci/datacard_RooMultiPdf.txt": (
        "ROOT normalises its forms to 3e-6, which moves -2 ln L by up to 10 and picks another form."
    ),
    "combine/tutorials/abcd_rooparametrichist_exercise/datacards/no_sgn_CRs/mPhi1500/"
    "combined_mPhi_1500_2018.txt": (
        "Combine's Asimov data, made at r = 0, are fitted best by r = 20, so it gives no band. "
        "Its q on the observed data is ours, 4.233 at r = 0.354."
    ),
}


def limit_tolerance(limit):
    """Combine's limits are good to about 1%."""
    return 0.02 * limit
