# Four simulated scanner vendors with cardiac phantoms. Needs no data.
name: demo
labels: [left ventricle, myocardium, right ventricle]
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
events:
  # Birch's scanner is replaced, and nobody tells the model's owner.
  - date: 2025-02-01
    site: birch
    do: stream
    days: 40
    changes: 2025-02-16
    simulate: {cases: 12, scanner: {contrast: [0.1, 0.2, 0.9, 0.55, 0.4], noise: 0.04}}
    visit_after: 6
