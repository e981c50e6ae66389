dependent_variables:
- header:
    name: Value
  values:
  - errors:
    - label: total
      symerror: 0.367040747488201
    value: 0.883923885492785
  - errors:
    - label: total
      symerror: 0.0106489485814222
    value: 1.18945011313153
  - errors:
    - label: total
      symerror: 0.0218136315359719
    value: 0.798338361212314
  - errors:
    - label: total
      symerror: 0.0170057315535992
    value: 1.08217947899332
independent_variables:
- header:
    name: Parameter
  values:
  - value: mu
  - value: shape[0]
  - value: shape[1]
  - value: shape[2]
