data: "histograms.root:{channel}/data"
keep: {"2 * log(m / pt)": [-6, -2.1]}
coordinates: ["2 * log(m / pt)", pt]
bin_position: [0.5, 0.3]
backgrounds:
  Z: &resonance
    source: "histograms.root:{channel}/{sample}"
    variations:
      mass_scale:
        up: "histograms.root:{channel}/{sample}_up"
        down: "histograms.root:{channel}/{sample}_down"
      tagging_{channel}: {rate: 10%}
      cross_section_{sample}: {rate: 5%}
signals:
  H: *resonance
channels:
  fail: {}
  pass:
    transfer: fail
    simulated_transfer:
      pass: histograms.root:pass/multijet
      fail: histograms.root:fail/multijet
      order: [1, 1]
    mask: [110, 138]
groups:
  detector: [mass_scale, "tagging_*"]
  theory: "cross_section_*"
  simulation: simulated_pass
labels:
  m: '$m_\mathrm{SD}$'
  pt: '$p_\mathrm{T}$'
  mu: '$\mu_\mathrm{H}$'
  H: '$\mathrm{H \to b\bar{b}}$'
  Z: '$\mathrm{Z \to b\bar{b}}$'
  continuum: Multijet
  pass: Pass
  fail: Fail
