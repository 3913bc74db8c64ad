# Start the mock with `cargo run --example mock`, and set WASMSTEP_SECRET_API_KEY=mock-api-key.
# For a real model, change `url`, `model` and the key.
id: draft-and-tighten
description: Have a model draft an announcement, and then cut it down
input:
  type: object
  required: [message]
  properties:
    message: { type: string }
steps:
  - id: draft
    llm:
      url: http://127.0.0.1:8787/v1
      model: mock
      key: ${secrets.API_KEY}
      system: Write a short announcement of what the user names.
    retry: { attempts: 3 }
  - id: tighten # The draft is text, so it arrives as `message`, which is the default prompt.
    llm:
      url: http://127.0.0.1:8787/v1
      model: mock
      key: ${secrets.API_KEY}
      system: Rewrite the user's text without filler, in at most 280 characters.
    output:
      type: object
      required: [text]
      properties:
        text: { type: string, maxLength: 280 }
    retry: { attempts: 3 } # An answer that misses the schema is sent back with the reason.
