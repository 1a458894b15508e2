name: study
gate: {min_dice: 0, max_dice_drop: 1}
labels: [lesion]
training: {steps: 10, precision: float32}
plan:
  features: [4, 4, 8]
sites:
- {name: east, data: pictures/east}
- {name: west, data: pictures/west}
