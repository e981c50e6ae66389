dependent_variables:
- header:
    name: Verdict
  values:
  - value: pass
  - value: pass
  - value: undecided
  - value: undecided
- header:
    name: Value
  values:
  - value: '-'
  - value: 0.00404357195529572
  - errors:
    - label: toys
      symerror: 0.0697066627981169
    value: -0.0975982250011016
  - errors:
    - label: toys
      symerror: 0.0812496702536308
    value: 0.611111111111111
- header:
    name: Threshold
  values:
  - value: '-'
  - value: 0.2
  - value: 0.14
  - value: 0.663
independent_variables:
- header:
    name: Criterion
  values:
  - value: order selection
  - value: spurious signal
  - value: bias
  - value: coverage
