// Agents give up on a refused connection within seconds. The relay holds theirs while the gateway restarts.
#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "init.h"

#define PATIENCE_MS 60000
#define RETRY_MS 100

enum { CLIENT, GATEWAY };

// One end of a link, with the bytes read from it that the other end has yet to take.
struct end {
  int fd;
  bool drained;
  size_t sent, held;
  char bytes[32768];
};

struct link {
  struct end ends[2];
  int64_t give_up_at;
};

static int listener = -1;
static struct sockaddr_un gateway = {.sun_family = AF_UNIX};
static struct link *links[MAX_LINKS];

bool relay_listen(int port, const char *socket_path) {
  struct sockaddr_in loopback = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
  strncpy(gateway.sun_path, socket_path, sizeof gateway.sun_path - 1);
  listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  return listener >= 0 && bind(listener, (struct sockaddr *)&loopback, sizeof loopback) == 0 &&
         listen(listener, MAX_LINKS) == 0;
}

static int free_slot(void) {
  for (int slot = 0; slot < MAX_LINKS; slot++) {
    if (!links[slot]) return slot;
  }
  return -1;
}

static struct pollfd watch_end(const struct end *end, const struct end *other) {
  short events = (end->held || end->drained ? 0 : POLLIN) | (other->held ? POLLOUT : 0);
  // A hang-up is reported even when nothing is asked for, and would keep the loop spinning.
  return (struct pollfd){events ? end->fd : -1, events, 0};
}

int relay_watch(struct pollfd *fds) {
  int sleep_ms = INT_MAX;
  fds[0] = (struct pollfd){free_slot() < 0 ? -1 : listener, POLLIN, 0};
  for (int slot = 0; slot < MAX_LINKS; slot++) {
    struct pollfd *pair = fds + 1 + 2 * slot;
    const struct end *ends = links[slot] ? links[slot]->ends : NULL;
    pair[CLIENT] = pair[GATEWAY] = (struct pollfd){-1, 0, 0};
    if (ends && ends[GATEWAY].fd < 0) {
      pair[CLIENT] = (struct pollfd){ends[CLIENT].fd, POLLRDHUP, 0};
      sleep_ms = RETRY_MS;
    } else if (ends) {
      pair[CLIENT] = watch_end(&ends[CLIENT], &ends[GATEWAY]);
      pair[GATEWAY] = watch_end(&ends[GATEWAY], &ends[CLIENT]);
    }
  }
  return sleep_ms;
}

static int dial(void) {
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0 || connect(fd, (struct sockaddr *)&gateway, sizeof gateway) == 0) return fd;
  close(fd);
  return -1;
}

// Moves what it can without blocking; false once `from` has broken.
static bool forward(struct end *from, struct end *to) {
  if (!from->held && !from->drained) {
    ssize_t count = recv(from->fd, from->bytes, sizeof from->bytes, 0);
    if (count < 0) return errno == EAGAIN;
    from->held = count;
    from->sent = 0;
    from->drained = count == 0;
    if (from->drained) shutdown(to->fd, SHUT_WR);
  }
  if (!from->held) return true;
  ssize_t count = send(to->fd, from->bytes + from->sent, from->held, MSG_NOSIGNAL);
  if (count < 0 && errno == EAGAIN) return true;
  // Bytes that nobody takes are dropped: an early answer, such as a refusal of a long request, must still arrive.
  size_t taken = count < 0 ? from->held : (size_t)count;
  from->sent += taken;
  from->held -= taken;
  return true;
}

// False once the link is over.
static bool advance(struct link *link, const struct pollfd *pair) {
  struct end *client = &link->ends[CLIENT], *server = &link->ends[GATEWAY];
  if (server->fd < 0) {
    // The request of a client that has left would be paid for and never read.
    if (pair[CLIENT].revents) return false;
    server->fd = dial();
    return server->fd >= 0 || now_ms() < link->give_up_at;
  }
  if (!pair[CLIENT].revents && !pair[GATEWAY].revents) return true;
  if (!forward(client, server)) return false;
  if (!forward(server, client)) {
    server->drained = true;
    shutdown(client->fd, SHUT_WR);
  }
  return !(client->drained && server->drained) && !(pair[CLIENT].revents & POLLERR);
}

static void accept_link(int slot) {
  int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (fd < 0) return;
  struct link *link = links[slot] = calloc(1, sizeof *link);
  if (!link) {
    close(fd);
    return;
  }
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  link->ends[CLIENT].fd = fd;
  link->ends[GATEWAY].fd = dial();
  link->give_up_at = now_ms() + PATIENCE_MS;
}

void relay_step(const struct pollfd *fds) {
  for (int slot = 0; slot < MAX_LINKS; slot++) {
    struct link *link = links[slot];
    if (!link || advance(link, fds + 1 + 2 * slot)) continue;
    close(link->ends[CLIENT].fd);
    if (link->ends[GATEWAY].fd >= 0) close(link->ends[GATEWAY].fd);
    free(link);
    links[slot] = NULL;
  }
  if (fds[0].revents) accept_link(free_slot());
}
