// Memory and text for the rest of the SDK.
#include <stdio.h>
#include <stdlib.h>

#include "internal.h"

void *ws_resize(void *block, size_t size) {
  block = realloc(block, size);
  if (!block) abort();
  return block;
}

void ws_append(buffer *to, const char *bytes, size_t length) {
  size_t needed = to->length + length + 1;
  if (needed > to->capacity) {
    to->capacity = needed > 2 * to->capacity ? needed : 2 * to->capacity;
    to->bytes = ws_resize(to->bytes, to->capacity);
  }
  memcpy(to->bytes + to->length, bytes, length);
  to->length += length;
  to->bytes[to->length] = '\0';
}

char *ws_format_list(const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  char *text = ws_resize(NULL, size);
  vsnprintf(text, size, format, again);
  va_end(again);
  return text;
}

char *ws_format(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = ws_format_list(format, arguments);
  va_end(arguments);
  return text;
}
