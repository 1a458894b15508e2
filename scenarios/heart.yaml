# The left ventricle in cardiac MRI at three real sites: ACDC, Sunnybrook and EMIDEC.
# The data is public, so each site lets methods move it. Two sets are for non-commercial use only.
name: heart
labels: [cavity, myocardium]
sites:
  - &site
    name: acdc
    title: Cine
    joins: 2024-01-15
    data: ${LOCUM_DATA}/heart/acdc
    labels: {cavity: 1, myocardium: 2}
    shares: [rehearsal, pooling]
    fewest_validation: 0  # The split of the published figures.
  - <<: *site
    name: sunnybrook
    joins: 2024-06-01
    data: ${LOCUM_DATA}/heart/sunnybrook
  - <<: *site
    name: emidec
    title: Late enhancement
    joins: 2024-11-01
    data: ${LOCUM_DATA}/heart/emidec
