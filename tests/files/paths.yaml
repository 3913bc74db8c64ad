id: paths
steps:
  - { id: gone, run: ./missing.wasm }
  - { id: inner, workflow: parts/cycle.yaml }
  - { id: script, run: parts/importer.js }
  - { id: flow, run: parts/cycle.yaml }
