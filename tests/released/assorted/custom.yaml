id: custom
steps:
  - { id: warm-up, js: 'return {}' }
  - { id: gate, wait: {} }
  - { id: custom, plugin: custom, allow: { http: tenant } }
