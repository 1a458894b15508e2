name: aclseg
gate: {min_dice: 0, max_dice_drop: 1}
labels: [lesion]
method: aclseg
training: {steps: 200, precision: float32}
plan:
  width: 4
  patch: [16, 16]
sites:
- {name: east, data: pictures/east}
- {name: west, data: pictures/west}
