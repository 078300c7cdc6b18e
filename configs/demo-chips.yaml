# The chips that docs/guides/chips.md cuts from the demo town.
scenes:
  - prediction: ../runs/chips/scores/{id}.png
    truth: ../runs/chips/masks/{id}.png
    include: ../runs/chips/val.txt
views: [pixel, object]
