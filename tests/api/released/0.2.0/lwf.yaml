name: lwf
gate: {min_dice: 0, max_dice_drop: 1}
labels: [lesion]
method: lwf
training: {steps: 60, precision: float32}
plan: {width: 4}
sites:
- {name: east, data: pictures/east}
- {name: west, data: pictures/west}
