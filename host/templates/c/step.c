#include <stdio.h>

#include "sdk/wasmstep.h"

const ws_json ws_describe = WS_JSON({
  "description": "Greets a person",
  "input": {"type": "object", "properties": {"name": {"type": "string"}}},
  "output": {"type": "object", "required": ["greeting"], "properties": {"greeting": {"type": "string"}}}
});

ws_json ws_execute(ws_json input) {
  const char *name = ws_to_string(ws_get(input, "name"));
  if (!name) name = "world";
  printf("greeting %s\n", name);
  return ws_object("greeting", ws_string(ws_format("Hello, %s!", name)));
}
