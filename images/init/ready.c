// Tells the launcher when a service is ready, from inside, since nothing outside can reach its loopback.
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init.h"

#define FIRST_PAUSE_MS 10
#define LONGEST_PAUSE_MS 250
// A test that hangs is given up and run again.
#define ATTEMPT_SECONDS 10

static bool accepts(int port) {
  struct sockaddr_in loopback = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  bool connected = connect(fd, (struct sockaddr *)&loopback, sizeof loopback) == 0;
  close(fd);
  return connected;
}

// The file keeps the output of the last attempt alone, which is what explains a service that never gets ready.
static bool succeeds(char *const *argv) {
  int status, pid = fork();
  if (pid == 0) {
    int output = open(IO_DIR "/stderr", O_WRONLY | O_TRUNC);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){TAIL_BYTES, TAIL_BYTES});
    alarm(ATTEMPT_SECONDS);
    execvp(argv[0], argv);
    dprintf(STDERR_FILENO, "cannot start %.1000s: %m\n", argv[0]);
    _exit(127);
  }
  return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

void ready_watch(const struct readiness *test) {
  if ((!test->port && !test->argv[0]) || fork() != 0) return;
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  int pause_ms = FIRST_PAUSE_MS;
  while ((test->port && !accepts(test->port)) || (test->argv[0] && !succeeds(test->argv))) {
    usleep(pause_ms * 1000);
    if (pause_ms < LONGEST_PAUSE_MS) pause_ms += pause_ms / 8;
  }
  dprintf(open(IO_DIR "/ready", O_WRONLY), "ready\n");
  _exit(0);
}
