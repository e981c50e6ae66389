data: {events: data.csv}
range: [3.62, 3.94]
unit: GeV
shape: exponential
signals:
  X: &peak
    events: "{sample}.csv"
    scale: 6.66667e-5          # one over the 15,000 that were generated
    fit: auto
    strength: N_{sample}
    variations:
      momentum_scale: {scale: 0.0002}
      resolution: {resolution: 10%}
      efficiency_{sample}: {rate: 3%}
  psi: *peak
parameters:
  - {name: N_X, inits: [1000]}
  - {name: N_psi, inits: [10000]}
groups:
  efficiencies: "efficiency_*"
  line shape: [momentum_scale, resolution]
labels:
  m: '$m(J/\psi\,\pi^+\pi^-)$'
  psi: '$\psi(2S)$'
  X: '$X(3872)$'
  N_psi: '$N_{\psi(2S)}$'
  N_X: '$N_X$'
  continuum: Combinatorial
  spectrum: All candidates
