dependent_variables:
- header:
    name: Observed limit
  values:
  - value: 1.49259246368661
- header:
    name: Expected limit, -2 sigma
  values:
  - value: 0.38198542987439
- header:
    name: Expected limit, -1 sigma
  values:
  - value: 0.513479750865524
- header:
    name: Expected limit, median
  values:
  - value: 0.71415550229668
- header:
    name: Expected limit, +1 sigma
  values:
  - value: 0.996449952293042
- header:
    name: Expected limit, +2 sigma
  values:
  - value: 1.34027341084994
- header:
    name: Method
  values:
  - value: asymptotic
independent_variables:
- header:
    name: Parameter
  values:
  - value: mu
