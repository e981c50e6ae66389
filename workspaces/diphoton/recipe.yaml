data: {events: "data_{channel}.csv.gz:m"}
axis: m
unit: GeV
range: [100, 180]
bins: 80
mask: [118, 132]
signals:
  ggH: &higgs
    events: "{sample}_{mass}_{channel}.csv.gz:m"
    weights: weight            # in fb
    scale: 138                 # the luminosity
    fit: auto
    masses: [120, 125, 130]
    mass: MH
    variations:
      energy_scale:
        up: "{sample}_125_{channel}.csv.gz:m_up"
        down: "{sample}_125_{channel}.csv.gz:m_down"
      resolution_{channel}: {resolution: 5%}
      luminosity: {rate: 1.6%}
  VBF: *higgs
channels: {untagged: {}, dijet: {}}
labels:
  m: $m_{\gamma\gamma}$
  MH: $m_H$
  mu_ggH: $\mu_\mathrm{ggH}$
  mu_VBF: $\mu_\mathrm{VBF}$
