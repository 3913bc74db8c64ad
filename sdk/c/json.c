// Reads and writes JSON as text, so that a value passed along keeps every digit.
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "internal.h"

#define SPACE " \t\r\n"

static const char ESCAPED[] = "\"\\/\b\f\n\r\t", ESCAPES[] = "\"\\/bfnrt";

static const char *skip(const char *at, const char *characters) { return at + strspn(at, characters); }

// What follows the value's first character if that is the one given, and otherwise NULL.
static const char *inside(ws_json value, char opening) {
  if (!value) return NULL;
  value = skip(value, SPACE);
  return *value == opening ? value + 1 : NULL;
}

static const char *past_string(const char *at) {
  for (at++; *at && *at != '"'; at++) {
    if (*at == '\\' && at[1]) at++;
  }
  return *at ? at + 1 : at;
}

static const char *past_value(const char *at) {
  if (!strchr("\"[{", *at)) return at + strcspn(at, SPACE ",]}");
  int depth = 0;
  while (*at) {
    depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
    at = *at == '"' ? past_string(at) : at + 1;
    if (depth == 0) break;
  }
  return at;
}

// Steps over an array's next element, or an object's next key or value. It is empty at the end.
static span next_value(const char **at) {
  const char *start = skip(*at, SPACE ",:");
  *at = past_value(start);
  return (span){(char *)start, (size_t)(*at - start)};
}

static char *copy(span text) {
  buffer result = {0};
  ws_append(&result, text.bytes, text.length);
  return result.bytes;
}

ws_json ws_get(ws_json object, const char *key) {
  const char *at = inside(object, '{');
  if (!at) return NULL;
  span found = {0};
  for (span name; (name = next_value(&at)).length;) {
    span value = next_value(&at);
    char *text = ws_to_string(name.bytes);
    if (text && strcmp(text, key) == 0) found = value; // Of two equal keys the last counts, as for a schema.
    free(text);
  }
  return found.length ? copy(found) : NULL;
}

ws_json *ws_elements(ws_json array) {
  const char *at = inside(array, '[');
  if (!at) return NULL;
  size_t count = 0;
  for (const char *ahead = at; next_value(&ahead).length;) count++;
  ws_json *elements = ws_resize(NULL, (count + 1) * sizeof *elements);
  for (size_t index = 0; index < count; index++) elements[index] = copy(next_value(&at));
  elements[count] = NULL;
  return elements;
}

// Reads \uXXXX. Gives 0 if that is not what comes next.
static uint32_t read_code_unit(const char **at) {
  char digits[5] = {0};
  if (strncmp(*at, "\\u", 2) != 0) return 0;
  strncpy(digits, *at + 2, 4);
  if (strspn(digits, "0123456789abcdefABCDEF") != 4) return 0;
  *at += 6;
  return (uint32_t)strtoul(digits, NULL, 16);
}

// Appends the character that an escape stands for, as UTF-8. False if a C string cannot hold it.
static bool read_escape(const char **at, buffer *text) {
  const char *letter = memchr(ESCAPES, (*at)[1], sizeof ESCAPES - 1);
  if (letter) {
    ws_append(text, &ESCAPED[letter - ESCAPES], 1);
    *at += 2;
    return true;
  }
  uint32_t code = read_code_unit(at);
  if (code >> 11 == 0xD800 >> 11) {
    uint32_t low = read_code_unit(at);
    if (code >= 0xDC00 || low >> 10 != 0xDC00 >> 10) return false;
    code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF);
  }
  size_t more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  char bytes[4] = {(char)("\x00\xC0\xE0\xF0"[more] | code >> 6 * more)};
  for (size_t index = 1; index <= more; index++) bytes[index] = (char)(0x80 | (code >> 6 * (more - index) & 0x3F));
  ws_append(text, bytes, more + 1);
  return code != 0;
}

char *ws_to_string(ws_json value) {
  const char *at = inside(value, '"');
  if (!at) return NULL;
  buffer text = {0};
  do {
    size_t plain = strcspn(at, "\"\\");
    ws_append(&text, at, plain);
    at += plain;
    if (*at == '"') return text.bytes;
  } while (*at && read_escape(&at, &text));
  free(text.bytes);
  return NULL;
}

bool ws_to_int(ws_json value, int64_t *result) {
  if (!value) return false;
  char *end;
  errno = 0;
  int64_t number = strtoll(value, &end, 10);
  if (errno || end == value) return false;
  if (*end == '.') end = (char *)skip(end + 1, "0"); // A schema takes 5.0 for an integer.
  if (*skip(end, SPACE)) return false;
  *result = number;
  return true;
}

bool ws_to_double(ws_json value, double *result) {
  if (!value) return false;
  char *end;
  double number = strtod(value, &end);
  if (end == value || *skip(end, SPACE) || !isfinite(number)) return false;
  *result = number;
  return true;
}

bool ws_is_true(ws_json value) { return value && strncmp(skip(value, SPACE), "true", 4) == 0; }

static void append_text(buffer *json, const char *text) { ws_append(json, text, strlen(text)); }

static void append_string(buffer *json, const char *text) {
  append_text(json, "\"");
  for (const char *at = text;; at++) {
    unsigned char byte = (unsigned char)*at;
    if (byte >= ' ' && byte != '"' && byte != '\\') continue;
    ws_append(json, text, (size_t)(at - text));
    if (!byte) break;
    text = at + 1;
    const char *known = strchr(ESCAPED, byte);
    char numbered[] = {'\\', 'u', '0', '0', "01"[byte >> 4 & 1], "0123456789abcdef"[byte & 15], 0};
    append_text(json, known ? (char[]){'\\', ESCAPES[known - ESCAPED], 0} : numbered);
  }
  append_text(json, "\"");
}

ws_json ws_string(const char *text) {
  buffer json = {0};
  if (text) append_string(&json, text);
  return json.bytes;
}

ws_json ws_int(int64_t number) { return ws_format("%" PRId64, number); }

ws_json ws_bool(bool truth) { return truth ? "true" : "false"; }

// 15 digits write 0.1 as 0.1, and 17 are always exact. NaN and infinity come out as text that the host refuses.
ws_json ws_double(double number) {
  char *text = ws_format("%.15g", number);
  if (strtod(text, NULL) == number) return text;
  free(text);
  return ws_format("%.17g", number);
}

ws_json ws_array(const ws_json *elements) {
  buffer json = {0};
  append_text(&json, "[");
  for (; *elements; elements++) {
    if (json.length > 1) append_text(&json, ",");
    append_text(&json, *elements);
  }
  append_text(&json, "]");
  return json.bytes;
}

ws_json ws_object_of(const char *const *keys_and_values) {
  buffer json = {0};
  append_text(&json, "{");
  for (const char *const *pair = keys_and_values; pair[0]; pair += 2) {
    if (!pair[1]) continue;
    if (json.length > 1) append_text(&json, ",");
    append_string(&json, pair[0]);
    append_text(&json, ":");
    append_text(&json, pair[1]);
  }
  append_text(&json, "}");
  return json.bytes;
}
