# Retinal vessels at three real sites: CHASE_DB1, HRF and FIVES.
# The data is public, so each site lets methods move it.
name: retina
labels: [vessel]
sites:
  - name: chase
    joins: 2024-01-15
    data: ${LOCUM_DATA}/retina/chase
    labels: {vessel: 255}
    shares: [rehearsal, pooling]
    fewest_validation: 0  # The split of the published figures.
    patient: 'Image_(\d+)'  # Both eyes of each child.
  - name: hrf
    joins: 2024-06-01
    data: ${LOCUM_DATA}/retina/hrf
    labels: {vessel: 255}
    patient: distinct  # Its three groups of patients are each numbered from 1.
    shares: [rehearsal, pooling]
    fewest_validation: 0  # The split of the published figures.
  - name: fives
    joins: 2024-11-01
    data: ${LOCUM_DATA}/retina/fives
    labels: {vessel: 255}
    shares: [rehearsal, pooling]
    fewest_validation: 0  # The split of the published figures.
