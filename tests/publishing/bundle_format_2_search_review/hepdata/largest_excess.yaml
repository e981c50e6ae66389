dependent_variables:
- header:
    name: Local p0
  values:
  - value: 0.00756937438284688
- header:
    name: Local z
  values:
  - value: 2.42904271204495
- header:
    name: Global p0
  values:
  - value: 0.0227443139215196
- header:
    name: Global z
  values:
  - value: 2.00010777087507
independent_variables:
- header:
    name: Point
  values:
  - value: mean = 125
