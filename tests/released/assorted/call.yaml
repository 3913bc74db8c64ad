id: call
steps:
  - { id: call, js: 'return {}' }
