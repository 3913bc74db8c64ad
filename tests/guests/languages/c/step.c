#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sdk/wasmstep.h"

const ws_json ws_describe = WS_JSON({"config": {"type": "object", "required": ["do"]}});

static ws_json measure(ws_json input) {
  const char *text = ws_to_string(ws_get(input, "text"));
  int64_t sum = 0, number;
  for (ws_json *each = ws_elements(ws_get(input, "numbers")); *each; each++) {
    if (!ws_to_int(*each, &number)) return ws_fail("%s is no integer", *each);
    sum += number;
  }
  return ws_object("text", ws_string(text), "bytes", ws_int((int64_t)strlen(text)), "sum", ws_int(sum));
}

static ws_json fetch(const char *url, const char *text) {
  const char *headers[] = {"x-request", "ping", NULL};
  ws_response reply = ws_fetch((ws_request){.method = "POST", .url = url, .headers = headers, .body = text});
  if (reply.error) return (reply.permanent ? ws_fail_permanently : ws_fail)("%s", reply.error);
  const char **pair = reply.headers;
  while (strcmp(pair[0], "x-reply") != 0) pair += 2;
  return ws_object("status", ws_int(reply.status), "header", ws_string(pair[1]), "body", ws_string(reply.body));
}

static ws_json report(ws_json input) {
  ws_run_info info = ws_info();
  return ws_object("runId", ws_string(info.run_id), "workflowId", ws_string(info.workflow_id), "stepId",
                   ws_string(info.step_id), "attempt", ws_int(info.attempt), "idempotencyKey",
                   ws_string(info.idempotency_key), "input", input, "inputData", ws_input_data(), "resumeData",
                   ws_resume_data(), "suspendPayload", ws_suspend_payload(), "result", ws_get_step_result("first"));
}

ws_json ws_execute(ws_json input) {
  ws_json config = ws_config();
  const char *action = ws_to_string(ws_get(config, "do"));
  if (strcmp(action, "echo") == 0) return input;
  if (strcmp(action, "measure") == 0) return measure(input);
  if (strcmp(action, "random") == 0) return ws_double(arc4random() / 4294967296.0);
  if (strcmp(action, "fetch") == 0)
    return fetch(ws_to_string(ws_get(config, "url")), ws_to_string(ws_get(input, "text")));
  assert(strcmp(action, "panic") != 0 && "told to panic");
  if (strcmp(action, "ask") == 0 && !ws_resume_data()) {
    printf("asking");
    ws_suspend(input);
  }
  if (strcmp(action, "fail") == 0 && ws_info().attempt == 1) {
    ws_retry_after(300);
    ws_emit("[\"é\"]");
    return (ws_is_true(ws_get(config, "permanent")) ? ws_fail_permanently : ws_fail)("told to %s ✗", action);
  }
  return report(input);
}
