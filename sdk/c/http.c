// Requests over wasi:http. A step that never calls ws_fetch imports none of this.
#include <stdlib.h>
#include <strings.h>

#include "internal.h"

// Stands for a resource of the host's.
typedef int32_t handle;

// The results of the calls below, as the canonical ABI lays them out.
typedef struct {
  uint8_t kind;
  union {
    struct {
      bool present;
      span text;
    } message;
    uint64_t largest[3];
  };
} error_code;

typedef struct {
  bool failed;
  union {
    handle value;
    error_code error;
  };
} http_result;

typedef struct {
  bool ready;
  struct {
    bool taken;
    http_result result;
  } once;
} awaited;

typedef struct {
  bool failed;
  union {
    handle child;
    span data;
    bool closed;
  };
} io_result;

typedef struct {
  span *names_and_values;
  size_t count;
} entries;

enum {
  OTHER_METHOD = 9,
  REQUEST_DENIED = 15,
  INTERNAL_ERROR = 38,
  MOST_IN_ONE_WRITE = 4096,
  MOST_IN_ONE_READ = 1 << 20
};

// clang-format off
#define HTTP(name) IMPORT("wasi:http/types@0.2.0", name)
#define STREAMS(name) IMPORT("wasi:io/streams@0.2.0", name)
#define POLL(name) IMPORT("wasi:io/poll@0.2.0", name)
HTTP("[constructor]fields") handle wasi_new_fields(void);
HTTP("[method]fields.append") void wasi_append(handle, const char *, size_t, const char *, size_t, io_result *);
HTTP("[method]fields.entries") void wasi_entries(handle, entries *);
HTTP("[constructor]outgoing-request") handle wasi_new_request(handle);
HTTP("[method]outgoing-request.set-method") bool wasi_set_method(handle, int kind, const char *, size_t);
HTTP("[method]outgoing-request.set-scheme") bool wasi_set_scheme(handle, bool some, bool https, const char *, size_t);
HTTP("[method]outgoing-request.set-authority") bool wasi_set_authority(handle, bool some, const char *, size_t);
HTTP("[method]outgoing-request.set-path-with-query") bool wasi_set_path(handle, bool some, const char *, size_t);
HTTP("[method]outgoing-request.body") void wasi_request_body(handle, io_result *);
HTTP("[method]outgoing-body.write") void wasi_output_stream(handle, io_result *);
HTTP("[static]outgoing-body.finish") void wasi_finish(handle, bool some, handle trailers, http_result *);
HTTP("[method]future-incoming-response.subscribe") handle wasi_subscribe(handle);
HTTP("[method]future-incoming-response.get") void wasi_take_response(handle, awaited *);
HTTP("[method]incoming-response.status") int wasi_status(handle);
HTTP("[method]incoming-response.headers") handle wasi_response_fields(handle);
HTTP("[method]incoming-response.consume") void wasi_response_body(handle, io_result *);
HTTP("[method]incoming-body.stream") void wasi_input_stream(handle, io_result *);
HTTP("[resource-drop]fields") void wasi_drop_fields(handle);
HTTP("[resource-drop]outgoing-request") void wasi_drop_request(handle);
HTTP("[resource-drop]future-incoming-response") void wasi_drop_pending(handle);
HTTP("[resource-drop]incoming-response") void wasi_drop_response(handle);
HTTP("[resource-drop]incoming-body") void wasi_drop_response_body(handle);
STREAMS("[method]input-stream.blocking-read") void wasi_read(handle, uint64_t most, io_result *);
STREAMS("[method]output-stream.blocking-write-and-flush") void wasi_write(handle, const char *, size_t, io_result *);
STREAMS("[resource-drop]input-stream") void wasi_drop_input_stream(handle);
STREAMS("[resource-drop]output-stream") void wasi_drop_output_stream(handle);
POLL("[method]pollable.block") void wasi_block(handle);
POLL("[resource-drop]pollable") void wasi_drop_pollable(handle);
IMPORT("wasi:http/outgoing-handler@0.2.0", "handle") void wasi_send(handle, bool some, handle options, http_result *);
// clang-format on

// Takes a body or a stream out of its parent, which only fails the second time.
static handle child(void (*take)(handle, io_result *), handle parent) {
  io_result result;
  take(parent, &result);
  return result.child;
}

static bool append_header(handle fields, const char *name, const char *value) {
  io_result result;
  wasi_append(fields, name, strlen(name), value, strlen(value), &result);
  return !result.failed;
}

static bool append_headers(handle fields, ws_request request) {
  for (const char *const *pair = request.headers; pair && pair[0]; pair += 2) {
    if (strcasecmp(pair[0], "content-length") != 0 && !append_header(fields, pair[0], pair[1])) return false;
  }
  return !request.body_length || append_header(fields, "content-length", ws_format("%zu", request.body_length));
}

static bool set_target(handle outgoing, ws_request request) {
  bool https = strncasecmp(request.url, "https://", 8) == 0;
  if (!https && strncasecmp(request.url, "http://", 7) != 0) return false;
  const char *authority = request.url + 7 + https;
  const char *rest = authority + strcspn(authority, "/?#");
  const char *path = *rest == '/' ? rest : ws_format("/%s", rest);
  return !(wasi_set_method(outgoing, OTHER_METHOD, request.method, strlen(request.method)) ||
           wasi_set_scheme(outgoing, true, https, NULL, 0) ||
           wasi_set_authority(outgoing, true, authority, (size_t)(rest - authority)) ||
           wasi_set_path(outgoing, true, path, strcspn(path, "#")));
}

// A server may answer, or the host refuse, before the body is through. The response tells which.
static void write_body(handle body, const char *bytes, size_t length) {
  handle stream = child(wasi_output_stream, body);
  io_result written = {0};
  for (size_t at = 0; at < length && !written.failed; at += MOST_IN_ONE_WRITE) {
    wasi_write(stream, bytes + at, length - at < MOST_IN_ONE_WRITE ? length - at : MOST_IN_ONE_WRITE, &written);
  }
  wasi_drop_output_stream(stream);
  wasi_finish(body, false, 0, &(http_result){0});
}

static http_result exchange(handle outgoing, ws_request request) {
  handle body = child(wasi_request_body, outgoing);
  http_result pending;
  wasi_send(outgoing, false, 0, &pending);
  write_body(body, request.body, pending.failed ? 0 : request.body_length);
  if (pending.failed) return pending;

  handle ready = wasi_subscribe(pending.value);
  wasi_block(ready);
  wasi_drop_pollable(ready);
  awaited response;
  wasi_take_response(pending.value, &response);
  wasi_drop_pending(pending.value);
  return response.once.result;
}

static const char **read_headers(handle response) {
  handle fields = wasi_response_fields(response);
  entries all;
  wasi_entries(fields, &all);
  wasi_drop_fields(fields);
  const char **headers = ws_resize(NULL, (2 * all.count + 1) * sizeof *headers);
  for (size_t index = 0; index < 2 * all.count; index++) headers[index] = terminated(all.names_and_values[index]);
  headers[2 * all.count] = NULL;
  return headers;
}

static bool read_body(handle response, buffer *content) {
  handle body = child(wasi_response_body, response);
  handle stream = child(wasi_input_stream, body);
  io_result chunk;
  ws_append(content, "", 0);
  for (wasi_read(stream, MOST_IN_ONE_READ, &chunk); !chunk.failed; wasi_read(stream, MOST_IN_ONE_READ, &chunk)) {
    ws_append(content, chunk.data.bytes, chunk.data.length);
    if (chunk.data.length) free(chunk.data.bytes);
  }
  wasi_drop_input_stream(stream);
  wasi_drop_response_body(body);
  return chunk.closed;
}

// The cases of wasi:http's error-code come in groups.
static const char *explain(error_code error) {
  if (error.kind <= 5) return "the host was not found, or may not be reached";
  if (error.kind <= 11) return "the connection was refused, lost or too slow";
  if (error.kind <= 14) return "TLS failed";
  if (error.kind == REQUEST_DENIED) return "not in the node's `allow.http`";
  if (error.kind == INTERNAL_ERROR && error.message.present) return terminated(error.message.text);
  return ws_format("wasi:http error-code %d", error.kind);
}

static ws_response failure(ws_request request, bool permanent, const char *why) {
  return (ws_response){.error = ws_format("%s %s: %s", request.method, request.url, why), .permanent = permanent};
}

ws_response ws_fetch(ws_request request) {
  if (!request.method) request.method = "GET";
  if (!request.url) request.url = "";
  if (request.body && !request.body_length) request.body_length = strlen(request.body);

  handle fields = wasi_new_fields();
  bool headers_fit = append_headers(fields, request);
  handle outgoing = wasi_new_request(fields);
  if (!headers_fit || !set_target(outgoing, request)) {
    wasi_drop_request(outgoing);
    return failure(request, true, "the method, the URL or a header is not allowed");
  }
  http_result incoming = exchange(outgoing, request);
  if (incoming.failed) return failure(request, incoming.error.kind == REQUEST_DENIED, explain(incoming.error));

  ws_response response = {.status = wasi_status(incoming.value), .headers = read_headers(incoming.value)};
  buffer content = {0};
  bool whole = read_body(incoming.value, &content);
  wasi_drop_response(incoming.value);
  response.body = content.bytes;
  response.body_length = content.length;
  return whole ? response : failure(request, false, "the response's body was cut short");
}
