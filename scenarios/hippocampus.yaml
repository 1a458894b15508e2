# The Decathlon's hippocampus scans, shared among four simulated scanners.
# Methods are compared on these effects, so they must not change.
name: hippocampus
labels: [hippocampus]
sites:
  - &site
    name: native
    joins: 2024-01-15
    data: ${LOCUM_DATA}/hippocampus
    labels: {hippocampus: [1, 2]}
    patient: hippocampus-patients.csv  # Cases 2k-1 and 2k are very probably one scan's two sides.
    shares: [rehearsal, pooling]  # The data is public.
    fewest_validation: 0  # The split of the published figures.
    simulate: {share: 1/4}
  - <<: *site
    name: thick
    title: Noisy 3 mm slices
    joins: 2024-05-01
    simulate: {share: 2/4, scanner: {thickness: 3, noise: 0.05}}
  - <<: *site
    name: flair
    title: FLAIR-like, with dark fluid and grey matter brighter than white
    joins: 2024-09-01
    simulate: {share: 3/4, scanner: {contrast: [0, 0.45, 1, 0.75, 0.55], noise: 0.02}}
  - <<: *site
    name: t2
    title: T2-like, with inverted contrast and a surface coil's bias field
    joins: 2025-01-10
    simulate: {share: 4/4, scanner: {contrast: [1, 0.7, 0.45, 0.25, 0.1], bias: 0.15, noise: 0.02}}
