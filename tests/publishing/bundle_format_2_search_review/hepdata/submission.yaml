---
additional_resources:
- description: "workspace.json: the likelihood, in bernhf's format; any masked count
    is set to 0"
  location: workspace.json
- description: 'pyhf-workspace.json: the likelihood for stock pyhf'
  location: pyhf-workspace.json
  type: HistFactory
- description: 'pyhf-names.json: where pyhf has each parameter and bin'
  location: pyhf-names.json
- description: 'hs3.json: the likelihood in HS3, for ROOT'
  location: hs3.json
  type: HS3
comment: The data, the fit and the results of the attached likelihood.
---
data_file: spectrum_1.yaml
description: Events per bin in the channel spectrum.
keywords: []
location: The published likelihood
name: Spectrum 1
---
data_file: fit_1.yaml
description: Fitted events per bin in the channel spectrum, in all and by sample.
  Errors are correlated.
keywords: []
location: The published likelihood
name: Fit 1
---
data_file: parameters.yaml
description: The best fit. A parameter that is fixed, or that the data cannot measure,
  has no error.
keywords: []
location: The published likelihood
name: Parameters
---
data_file: limit.yaml
description: Upper limits on mu at 95% CL, from CLs.
keywords: []
location: The published likelihood
name: Limit
---
data_file: search.yaml
description: Upper limits on mu at 95% CL, from CLs.
keywords: []
location: The published likelihood
name: Search
---
data_file: largest_excess.yaml
description: Its significance at that point, and allowing for all the points of the
  search.
keywords: []
location: The published likelihood
name: Largest excess
---
data_file: review.yaml
description: 'The review of the background model, order 5: undecided.'
keywords: []
location: The published likelihood
name: Review
