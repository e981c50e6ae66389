data: dijet.csv
shape: dijet:sqrt_s=13000
signal: gaussian:mean=M,sigma=5%,yield=100
parameters:
  - {name: M, inits: [4000], fixed: true}
