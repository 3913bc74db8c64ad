id: cycle
steps:
  - { id: outer, workflow: ../paths.yaml }
