# Four simulated scanner vendors with cardiac phantoms. Needs no data.
name: demo
labels: [left ventricle, myocardium, right ventricle]
method: sequential  # It forgets, so the gates have something to refuse. Try --set method=adapters.
training: {steps: 250}
sites:
  - name: alder
    joins: 2024-01-15
    simulate: {phantom: cardiac, cases: 24}
  - name: birch
    joins: 2024-04-01
    simulate: {phantom: cardiac, cases: 24, scanner: {noise: 0.03, bias: 0.1}}
  - name: cedar
    joins: 2024-08-01
    simulate: {phantom: cardiac, cases: 24, scanner: {contrast: [0, 0.45, 0.75, 0.9, 1], bias: 0.2}}
  - name: damson
    title: Black-blood imaging
    joins: 2025-01-10
    simulate: {phantom: cardiac, cases: 24, scanner: {contrast: [0.05, 0.7, 0.9, 0.35, 0.05], noise: 0.02}}
