id: my flow
descripton: Misspelt keys and values of the wrong kind
input: { type: [object, null] }
steps:
  - id: fetch
    js: return 1
    retrry: { attempts: 3 }
    limits: { time: 30, memory: 256 }
  - id: fetch
    js: return 2
    sleep: 1s
  - id: idle
  - id: pause
    sleep: 5M
    retry: { attempts: 0 }
  - id: peek
    js: return 3
    sees: [fetsh]
    config: { zip: 01067 }
    frobnicate: true
  - id: group
    steps: []
