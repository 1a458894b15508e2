# The ACLSeg paper's five thoracic organs, one per simulated site, in order C. Needs the data.
name: paper-thorax-c
labels: [spinal cord, right lung, left lung, heart, oesophagus]
method: {name: aclseg, recipe: paper}
training: full
baselines: [joint]
plan: {spacing: [1.95, 1.95], patch: [256, 256], crop: false}  # Slices of 512 pixels, halved.
sites:
  - &site
    name: left-lung
    data: ${LOCUM_DATA}/lctsc/train
    drop: others
    shares: [pooling]  # The data is public.
    labels: {left lung: Lung_L}
    simulate: {share: 3/5}
  - <<: *site
    name: right-lung
    labels: {right lung: Lung_R}
    simulate: {share: 2/5}
  - <<: *site
    name: spinal-cord
    labels: {spinal cord: SpinalCord}
    simulate: {share: 1/5}
  - <<: *site
    name: heart
    labels: {heart: Heart}
    simulate: {share: 4/5}
  - <<: *site
    name: oesophagus
    labels: {oesophagus: Esophagus}
    simulate: {share: 5/5}
  - name: all-organs
    data: ${LOCUM_DATA}/lctsc/test
    trains: false
    labels:
      spinal cord: SpinalCord
      right lung: Lung_R
      left lung: Lung_L
      heart: Heart
      oesophagus: Esophagus
    drop: others
