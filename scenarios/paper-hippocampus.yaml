# The Lifelong nnU-Net paper's three hippocampus sites. Needs the data.
name: paper-hippocampus
labels: [hippocampus]
training: {preset: full}
sites:
  - name: harp
    data: ${LOCUM_DATA}/harp
  - name: dryad
    data: ${LOCUM_DATA}/dryad
    labels: {hippocampus: [1, 2, 3]}  # The three subfields.
  - name: decathlon
    data: ${LOCUM_DATA}/Task04_Hippocampus
    labels: {hippocampus: [1, 2]}
    patient: hippocampus-patients.csv
