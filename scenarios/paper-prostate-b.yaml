# The Lifelong nnU-Net paper's four prostate sites, in its second order. Needs the data.
name: paper-prostate-b
labels: [prostate]
training: {preset: full}
sites:
  - name: isbi
    data: ${LOCUM_DATA}/prostate/RUNMC
    images: '{case}.nii.gz'
    masks: '{case}_segmentation.nii.gz'
    labels: {prostate: [1, 2]}
  - name: ucl
    data: ${LOCUM_DATA}/prostate/UCL
    images: '{case}.nii.gz'
    masks: '{case}_segmentation.nii.gz'
    labels: {prostate: 1}
  - name: decathlon
    data: ${LOCUM_DATA}/Task05_Prostate
    channels: [T2]
    labels: {prostate: [1, 2]}
  - name: i2cvb
    data: ${LOCUM_DATA}/prostate/I2CVB
    images: '{case}.nii.gz'
    masks: '{case}_segmentation.nii.gz'
    labels: {prostate: 1}
