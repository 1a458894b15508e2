name: adapters
gate: {min_dice: 0, max_dice_drop: 1}
labels: [lesion, cyst]
method: adapters
training: {steps: 60, precision: float32}
plan:
  features: [8, 8, 16]
sites:
- name: east
  data: volumes/east
  labels: {lesion: 1}
- name: west
  data: volumes/west
  labels: {lesion: 1, cyst: 2}
