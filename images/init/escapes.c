// Removes terminal escape sequences (ECMA-48), which may be split between chunks. With CI set, many tools write colour.
#include "init.h"

enum { ESC = 0x1b, BEL = 0x07 };

static enum escape_state after_escape(unsigned char byte) {
  if (byte == '[') return IN_CONTROL;
  if (byte == ']' || byte == 'P' || byte == 'X' || byte == '^' || byte == '_') return IN_STRING;
  return byte < 0x30 ? IN_INTERMEDIATE : IN_TEXT;
}

// Whether the byte is text. One that no sequence could hold ends it, so a stray ESC never hides more than its line.
static bool is_text(enum escape_state *state, unsigned char byte) {
  if (byte == ESC) {
    *state = AFTER_ESCAPE;
    return false;
  }
  if (*state == IN_TEXT) return true;
  if (*state == IN_STRING) {
    if (byte == BEL || byte == '\n') *state = IN_TEXT;
    return byte == '\n';
  }
  if (byte < 0x20 || byte > 0x7e) {
    *state = IN_TEXT;
    return true;
  }
  if (*state == AFTER_ESCAPE) *state = after_escape(byte);
  else if (byte >= (*state == IN_CONTROL ? 0x40 : 0x30)) *state = IN_TEXT;
  return false;
}

size_t strip_escapes(enum escape_state *state, char *bytes, size_t count) {
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    if (is_text(state, bytes[i])) bytes[kept++] = bytes[i];
  }
  return kept;
}
