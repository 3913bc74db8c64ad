// Turns a C function into a wasmstep step. Define ws_describe and ws_execute.
//
// Whatever these functions return comes from malloc, except from ws_bool. Every execution gets new
// memory, so only a step that allocates a great deal needs to free any of it.
#ifndef WASMSTEP_H
#define WASMSTEP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// JSON text, or NULL for a value that is absent. Every function that reads one accepts NULL.
typedef const char *ws_json;

// JSON written in place: WS_JSON({"type": "object"}).
#define WS_JSON(...) #__VA_ARGS__

// ---- The step

// An object with any of description, input, output, config, answer and suspend.
extern const ws_json ws_describe;

// Returns the output, NULL for none, or what ws_fail or ws_fail_permanently returns.
ws_json ws_execute(ws_json input);

// Fails the step with a message made as by printf. It is retried if the node says so.
__attribute__((format(printf, 1, 2))) ws_json ws_fail(const char *format, ...);

// Fails the step with no further try.
__attribute__((format(printf, 1, 2))) ws_json ws_fail_permanently(const char *format, ...);

// ---- What a step may ask of the host

typedef struct {
  const char *run_id;
  const char *workflow_id;
  const char *step_id;         // The step's path in the run, such as each[2]/check.
  uint32_t attempt;            // 1 at first, one more after each failed try.
  const char *idempotency_key; // The same on every try of this step in this run, and different everywhere else.
} ws_run_info;

ws_run_info ws_info(void);

// The input that the workflow was started with.
ws_json ws_input_data(void);

// The node's config from the workflow file, or {}.
ws_json ws_config(void);

// The answer to a suspension, for the one step that it is meant for.
ws_json ws_resume_data(void);

// For a step that runs again with its answer: what it suspended with.
ws_json ws_suspend_payload(void);

// The output of an earlier step, if that step has finished.
ws_json ws_get_step_result(const char *step_id);

// Parks the run until someone answers, and shows them the payload.
_Noreturn void ws_suspend(ws_json payload);

// Should this try fail, the next one starts no sooner than this.
void ws_retry_after(uint64_t milliseconds);

// Tells those who watch the run at once, by the event `step.emit`.
void ws_emit(ws_json value);

// ---- Reading JSON. Text that is malformed gives NULL or false where it can be told.

// The value of an object's key.
ws_json ws_get(ws_json object, const char *key);

// An array's elements, followed by NULL.
ws_json *ws_elements(ws_json array);

// A string's UTF-8 text. NULL for anything else, and for a string that holds U+0000.
char *ws_to_string(ws_json value);

// False, with nothing stored, unless the value is an integer in range, or a number.
bool ws_to_int(ws_json value, int64_t *result);
bool ws_to_double(ws_json value, double *result);

bool ws_is_true(ws_json value);

// ---- Writing JSON

ws_json ws_string(const char *text);
ws_json ws_int(int64_t number);
ws_json ws_double(double number);
ws_json ws_bool(bool truth);

// An array of the elements before the first NULL.
ws_json ws_array(const ws_json *elements);

// ws_object("key", value, "other", value). A key whose value is NULL is left out.
#define ws_object(...) ws_object_of((const char *[]){__VA_ARGS__, NULL})
ws_json ws_object_of(const char *const *keys_and_values);

// New text, made as by printf.
__attribute__((format(printf, 1, 2))) char *ws_format(const char *format, ...);

// ---- Requests over wasi:http, to what the node's allow.http grants

typedef struct {
  const char *method; // GET if NULL.
  const char *url;
  const char *const *headers; // Name, value, name, value, NULL.
  const char *body;
  size_t body_length; // strlen(body) if 0.
} ws_request;

typedef struct {
  const char *error; // NULL if there is a response, whatever its status.
  bool permanent;    // The request is malformed or not granted, so another try cannot help.
  int status;
  const char **headers; // Name, value, name, value, NULL. Names are in lower case.
  char *body;           // Ends with a NUL that body_length does not count.
  size_t body_length;
} ws_response;

// Sends a request and reads the whole response. No redirect is followed.
ws_response ws_fetch(ws_request request);

#endif
