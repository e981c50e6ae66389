dependent_variables:
- header:
    name: Data
  values:
  - value: 2258.0
  - value: 2281.0
  - value: 2002.0
  - value: 2003.0
  - value: 1968.0
  - value: 1816.0
  - value: 1885.0
  - value: 1817.0
  - value: 1683.0
  - value: 1624.0
  - value: 1610.0
  - value: 1583.0
  - value: 1452.0
  - value: 1417.0
  - value: 1357.0
  - value: 1364.0
  - value: 1349.0
  - value: 1241.0
  - value: 1248.0
  - value: 1202.0
  - value: 1165.0
  - value: 1152.0
  - value: 1140.0
  - value: 1089.0
  - value: 1075.0
  - value: 1045.0
  - value: 995.0
  - value: 981.0
  - value: 893.0
  - value: 907.0
  - value: 868.0
  - value: 899.0
  - value: 814.0
  - value: 780.0
  - value: 783.0
  - value: 737.0
  - value: 688.0
  - value: 747.0
  - value: 725.0
  - value: 705.0
  - value: 651.0
  - value: 698.0
  - value: 683.0
  - value: 628.0
  - value: 604.0
  - value: 611.0
  - value: 584.0
  - value: 565.0
  - value: 598.0
  - value: 580.0
  - value: 529.0
  - value: 504.0
  - value: 590.0
  - value: 533.0
  - value: 530.0
  - value: 516.0
  - value: 466.0
  - value: 482.0
  - value: 471.0
  - value: 464.0
independent_variables:
- header:
    name: m
    units: GeV
  values:
  - high: 101.0
    low: 100.0
  - high: 102.0
    low: 101.0
  - high: 103.0
    low: 102.0
  - high: 104.0
    low: 103.0
  - high: 105.0
    low: 104.0
  - high: 106.0
    low: 105.0
  - high: 107.0
    low: 106.0
  - high: 108.0
    low: 107.0
  - high: 109.0
    low: 108.0
  - high: 110.0
    low: 109.0
  - high: 111.0
    low: 110.0
  - high: 112.0
    low: 111.0
  - high: 113.0
    low: 112.0
  - high: 114.0
    low: 113.0
  - high: 115.0
    low: 114.0
  - high: 116.0
    low: 115.0
  - high: 117.0
    low: 116.0
  - high: 118.0
    low: 117.0
  - high: 119.0
    low: 118.0
  - high: 120.0
    low: 119.0
  - high: 121.0
    low: 120.0
  - high: 122.0
    low: 121.0
  - high: 123.0
    low: 122.0
  - high: 124.0
    low: 123.0
  - high: 125.0
    low: 124.0
  - high: 126.0
    low: 125.0
  - high: 127.0
    low: 126.0
  - high: 128.0
    low: 127.0
  - high: 129.0
    low: 128.0
  - high: 130.0
    low: 129.0
  - high: 131.0
    low: 130.0
  - high: 132.0
    low: 131.0
  - high: 133.0
    low: 132.0
  - high: 134.0
    low: 133.0
  - high: 135.0
    low: 134.0
  - high: 136.0
    low: 135.0
  - high: 137.0
    low: 136.0
  - high: 138.0
    low: 137.0
  - high: 139.0
    low: 138.0
  - high: 140.0
    low: 139.0
  - high: 141.0
    low: 140.0
  - high: 142.0
    low: 141.0
  - high: 143.0
    low: 142.0
  - high: 144.0
    low: 143.0
  - high: 145.0
    low: 144.0
  - high: 146.0
    low: 145.0
  - high: 147.0
    low: 146.0
  - high: 148.0
    low: 147.0
  - high: 149.0
    low: 148.0
  - high: 150.0
    low: 149.0
  - high: 151.0
    low: 150.0
  - high: 152.0
    low: 151.0
  - high: 153.0
    low: 152.0
  - high: 154.0
    low: 153.0
  - high: 155.0
    low: 154.0
  - high: 156.0
    low: 155.0
  - high: 157.0
    low: 156.0
  - high: 158.0
    low: 157.0
  - high: 159.0
    low: 158.0
  - high: 160.0
    low: 159.0
