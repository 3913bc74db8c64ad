// The step interface: what the component exports, and its calls to ctx.
#include <stdio.h>
#include <stdlib.h>

#include "internal.h"

typedef struct {
  bool present;
  span text;
} optional;

typedef struct {
  span run_id, workflow_id, step_id;
  uint32_t attempt;
  span idempotency_key;
} run_info;

#define CTX(name) IMPORT("wasmstep:step/ctx@0.1.0", name)
CTX("info") void host_info(run_info *result);
CTX("input-data") void host_input_data(span *result);
CTX("config") void host_config(span *result);
CTX("resume-data") void host_resume_data(optional *result);
CTX("suspend-payload") void host_suspend_payload(optional *result);
CTX("get-step-result") void host_get_step_result(const char *id, size_t length, optional *result);
CTX("suspend") void host_suspend(bool present, const char *payload, size_t length);
CTX("retry-after") void host_retry_after(uint64_t milliseconds);
CTX("emit") void host_emit(const char *value, size_t length);

static struct {
  bool failed;
  span text;
  bool permanent;
} outcome;

static span span_of(const char *text) { return (span){(char *)text, strlen(text)}; }

static ws_json fetch(void (*call)(span *)) {
  span result;
  call(&result);
  return terminated(result);
}

static ws_json fetch_optional(void (*call)(optional *)) {
  optional result;
  call(&result);
  return result.present ? terminated(result.text) : NULL;
}

ws_json ws_input_data(void) { return fetch(host_input_data); }
ws_json ws_config(void) { return fetch(host_config); }
ws_json ws_resume_data(void) { return fetch_optional(host_resume_data); }
ws_json ws_suspend_payload(void) { return fetch_optional(host_suspend_payload); }
void ws_retry_after(uint64_t milliseconds) { host_retry_after(milliseconds); }
void ws_emit(ws_json value) { host_emit(value ? value : "null", strlen(value ? value : "null")); }

ws_run_info ws_info(void) {
  run_info info;
  host_info(&info);
  return (ws_run_info){terminated(info.run_id), terminated(info.workflow_id), terminated(info.step_id), info.attempt,
                       terminated(info.idempotency_key)};
}

ws_json ws_get_step_result(const char *step_id) {
  optional result;
  host_get_step_result(step_id, strlen(step_id), &result);
  return result.present ? terminated(result.text) : NULL;
}

void ws_suspend(ws_json payload) {
  fflush(stdout);
  host_suspend(payload != NULL, payload, payload ? strlen(payload) : 0);
  abort();
}

static void fail(bool permanent, const char *format, va_list arguments) {
  outcome.failed = true;
  outcome.permanent = permanent;
  outcome.text = span_of(ws_format_list(format, arguments));
}

ws_json ws_fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fail(false, format, arguments);
  va_end(arguments);
  return NULL;
}

ws_json ws_fail_permanently(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fail(true, format, arguments);
  va_end(arguments);
  return NULL;
}

__attribute__((export_name("wasmstep:step/step@0.1.0#execute"))) void *ws_export_execute(char *input, size_t length) {
  setvbuf(stdout, NULL, _IOLBF, 0); // Lines reach the log as they are printed, and are not lost to a trap.
  ws_json output = ws_execute(terminated((span){input, length}));
  fflush(stdout);
  if (!outcome.failed) outcome.text = span_of(output ? output : "null");
  return &outcome;
}

__attribute__((export_name("wasmstep:step/meta@0.1.0#describe"))) span *ws_export_describe(void) {
  static span described;
  described = span_of(ws_describe);
  return &described;
}

// The host allocates its strings and lists here. malloc aligns for any of them.
__attribute__((export_name("cabi_realloc"))) void *ws_export_realloc(void *block, size_t old_size, size_t align,
                                                                     size_t size) {
  if (size == 0) return (void *)align;
  return ws_resize(old_size ? block : NULL, size + 1);
}
