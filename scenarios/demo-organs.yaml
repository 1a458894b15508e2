# Five simulated sites that each annotate one organ of a chest phantom. Needs no data.
name: demo-organs
labels: [spinal cord, right lung, left lung, heart, oesophagus]
method: mib  # Try --set method=adapters, or sequential, which keeps only the last organ.
training: {steps: 150}
baselines: [joint]
sites:
  - name: all-organs
    trains: false
    simulate: {phantom: thorax, cases: 8}
  - &site
    name: spinal-cord
    labels: {spinal cord: spinal cord}
    drop: others
    shares: [rehearsal, pooling]  # Phantoms are nobody's data.
    simulate: {phantom: thorax, cases: 12}
  - {<<: *site, name: right-lung, labels: {right lung: right lung}}
  - {<<: *site, name: left-lung, labels: {left lung: left lung}}
  - {<<: *site, name: heart, labels: {heart: heart}}
  - {<<: *site, name: oesophagus, labels: {oesophagus: oesophagus}}
