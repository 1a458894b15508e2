# OpenKBP's head and neck CTs, shared among five simulated sites that each annotate one organ.
name: headneck
labels: [brainstem, spinal cord, left parotid, right parotid, mandible]
method: mib
plan: {spacing: [5, 4, 4]}  # Two slices in one, so that a patch sees more of the neck.
baselines: [joint]
sites:
  - name: all-organs
    trains: false
    data: ${LOCUM_DATA}/headneck
    labels: {brainstem: 1, spinal cord: 2, left parotid: 3, right parotid: 4, mandible: 5}
    fewest_validation: 0  # The split of the published figures.
    simulate: {share: 6/8, cases: 20}
  - &site
    name: brainstem
    data: ${LOCUM_DATA}/headneck
    labels: {brainstem: 1}
    drop: others
    shares: [rehearsal, pooling]  # The data is public.
    fewest_validation: 0  # The split of the published figures.
    simulate: {share: 1/8, cases: 20}
  - <<: *site
    name: spinal-cord
    labels: {spinal cord: 2}
    simulate: {share: 2/8, cases: 20}
  - <<: *site
    name: left-parotid
    labels: {left parotid: 3}
    simulate: {share: 3/8, cases: 20}
  - <<: *site
    name: right-parotid
    labels: {right parotid: 4}
    simulate: {share: 4/8, cases: 20}
  - <<: *site
    name: mandible
    labels: {mandible: 5}
    simulate: {share: 5/8, cases: 20}
