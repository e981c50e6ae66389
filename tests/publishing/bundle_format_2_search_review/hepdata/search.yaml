dependent_variables:
- header:
    name: Observed limit
  values:
  - value: 0.918779825856634
  - value: 1.49259246368661
  - value: 0.686156863848186
- header:
    name: Expected limit, -2 sigma
  values:
  - value: 0.407472608308873
  - value: 0.38198542987439
  - value: 0.353593524662838
- header:
    name: Expected limit, -1 sigma
  values:
  - value: 0.54770267020946
  - value: 0.513479750865524
  - value: 0.475371473509139
- header:
    name: Expected limit, median
  values:
  - value: 0.761672875461948
  - value: 0.71415550229668
  - value: 0.661274860621929
- header:
    name: Expected limit, +1 sigma
  values:
  - value: 1.06259284713272
  - value: 0.996449952293042
  - value: 0.92290224579912
- header:
    name: Expected limit, +2 sigma
  values:
  - value: 1.42898198338017
  - value: 1.34027341084994
  - value: 1.24173124986752
- header:
    name: Local p0
  values:
  - value: 0.289650576615399
  - value: 0.00756937438284688
  - value: 0.456482528010718
- header:
    name: Local z
  values:
  - value: 0.554405806395077
  - value: 2.42904271204495
  - value: 0.109299357705183
independent_variables:
- header:
    name: mean
    units: GeV
  values:
  - value: 120.0
  - value: 125.0
  - value: 130.0
