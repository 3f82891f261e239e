// The program gets pipes, not the files: `> /dev/stderr` would truncate a file, and nothing would cap it.
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "init.h"

// A pipe holds at most 1 MiB, so this many chunks empty it even if a writer is left somewhere.
#define LAST_CHUNKS 64

static void append(int file, const char *bytes, size_t count) {
  while (count > 0) {
    ssize_t written = write(file, bytes, count);
    if (written <= 0) return;  // A full disk must not hold up the deadline.
    bytes += written;
    count -= written;
  }
}

int output_open(struct output *output, const char *path) {
  int ends[2];
  output->file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (output->file < 0 || pipe2(ends, O_CLOEXEC) < 0) return -1;
  output->pipe = ends[0];
  fcntl(output->pipe, F_SETFL, O_NONBLOCK);
  return ends[1];
}

bool output_pump(struct output *output) {
  static char chunk[65536];
  ssize_t count = read(output->pipe, chunk, sizeof chunk);
  if (count == 0) {
    close(output->pipe);
    output->pipe = -1;
  }
  if (count <= 0) return false;
  if (output->strips_escapes) count = strip_escapes(&output->escape, chunk, count);

  uint64_t room = output->seen_bytes < output->head_bytes ? output->head_bytes - output->seen_bytes : 0;
  ssize_t for_head = room < (uint64_t)count ? (ssize_t)room : count;
  append(output->file, chunk, for_head);
  for (ssize_t i = for_head; output->keeps_tail && i < count; i++) {
    output->tail[(output->seen_bytes + i - output->head_bytes) % TAIL_BYTES] = chunk[i];
  }
  output->seen_bytes += count;
  return true;
}

void output_finish(struct output *output) {
  for (int i = 0; i < LAST_CHUNKS && output_pump(output); i++) continue;
  if (!output->keeps_tail || output->seen_bytes <= output->head_bytes) return;

  uint64_t past_head = output->seen_bytes - output->head_bytes;
  if (past_head <= TAIL_BYTES) {
    append(output->file, output->tail, past_head);
    return;
  }
  size_t oldest = past_head % TAIL_BYTES;
  dprintf(output->file, "\n[agentbox: %" PRIu64 " bytes left out]\n", past_head - TAIL_BYTES);
  append(output->file, output->tail + oldest, TAIL_BYTES - oldest);
  append(output->file, output->tail, oldest);
}
