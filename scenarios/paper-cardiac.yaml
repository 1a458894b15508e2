# The Lifelong nnU-Net paper's M&Ms vendors, Siemens first. Needs the data.
name: paper-cardiac
labels: [left ventricle, myocardium, right ventricle]
training: {preset: full}
sites:
  - &site
    name: siemens
    data: ${LOCUM_DATA}/mnms
    images: 'Training/Labeled/{patient}/{patient}_sa.nii.gz'
    masks: 'Training/Labeled/{patient}/{patient}_sa_gt.nii.gz'
    labels: {left ventricle: 1, myocardium: 2, right ventricle: 3}
    table: ${LOCUM_DATA}/mnms/information.csv
    where: {Vendor: A}
  - <<: *site
    name: philips
    where: {Vendor: B}
