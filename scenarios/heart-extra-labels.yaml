# The three real sites of `heart`, with labels that grow: the right ventricle, then the infarct.
# The data is public, so each site lets methods move it. Two sets are for non-commercial use only.
name: heart-extra-labels
labels: [cavity, myocardium, right ventricle, infarct]
sites:
  - name: sunnybrook
    joins: 2024-01-15
    data: ${LOCUM_DATA}/heart/sunnybrook
    labels: {cavity: 1, myocardium: 2}
    shares: [rehearsal, pooling]
  - name: acdc
    joins: 2024-06-01
    data: ${LOCUM_DATA}
    images: heart/acdc/images/{case}.nii.gz
    masks: heart-extra-labels/acdc/{case}.nii.gz
    labels: {cavity: 1, myocardium: 2, right ventricle: 3}
    shares: [rehearsal, pooling]
  - name: emidec
    joins: 2024-11-01
    data: ${LOCUM_DATA}
    images: heart/emidec/images/{case}.nii.gz
    masks: heart-extra-labels/emidec/{case}.nii.gz
    labels: {cavity: 1, myocardium: 2, infarct: 4}  # Here the myocardium is the healthy part.
    shares: [rehearsal, pooling]
