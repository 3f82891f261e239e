# shellcheck shell=bash
# Finds a Docker engine for scripts/bootstrap, or sets one up where that is ours to do.

DEFAULT_SOCKET=/var/run/docker.sock
ENGINE_LOG=/var/log/agentbox-dockerd.log
# No container of agentbox has a network, so the engine can leave the host's alone.
ENGINE_FLAGS=(--bridge=none --iptables=false --ip6tables=false --ip-forward=false --ip-masq=false)
PATH=$PATH:/usr/sbin:/sbin

# Prints "ok", or the reason why not, such as EACCES. Asks the socket, since `docker` may be absent or only a client.
ping_engine() {
  node -e '
    const done = (answer) => { console.log(answer); process.exit(); };
    require("node:http")
      .get({ socketPath: process.argv[1], path: "/_ping", timeout: 10000 }, (r) => done(r.statusCode === 200 ? "ok" : "EPROTO"))
      .on("timeout", () => done("ETIMEDOUT"))
      .on("error", (error) => done(error.code));
  ' "$DEFAULT_SOCKET"
}

has() { command -v "$1" >/dev/null; }
is_debian() { grep -qE '^ID(_LIKE)?=.*(debian|ubuntu)' /etc/os-release 2>/dev/null; }
has_systemd_unit() { [[ -d /run/systemd/system ]] && systemctl cat docker.service >/dev/null 2>&1; }

# Whether the pid file names a live process of that program. Pids are reused, and a killed one may stay a zombie.
is_running() {
  local pid
  pid=$(cat "$1" 2>/dev/null) && grep -qE "^[0-9]+ \($2\) [^Z]" "/proc/$pid/stat" 2>/dev/null
}

install_packages() {
  say "installing $*"
  local output
  output=$({ apt-get update || true; DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$@"; } 2>&1) ||
    fail "apt-get could not install $*:"$'\n'"$(tail -n 15 <<<"$output")"
}

install_missing() {
  local packages=()
  if ! has dockerd; then
    packages+=(docker.io)
    # Where the kernel enforces AppArmor, the engine starts no container without its parser.
    if grep -qs Y /sys/module/apparmor/parameters/enabled; then packages+=(apparmor); fi
  fi
  has mmdebstrap || packages+=(mmdebstrap debian-archive-keyring)
  ((${#packages[@]} == 0)) || install_packages "${packages[@]}"
}

start_engine() {
  if has_systemd_unit; then
    say "starting the Docker service"
    systemctl start docker
  elif ! is_running /var/run/docker.pid dockerd; then
    say "starting a Docker engine on $DEFAULT_SOCKET, which keeps running; its log is $ENGINE_LOG"
    # A killed engine leaves these, and the next one would refuse to start or wait for a containerd that is gone.
    rm -f /var/run/docker.pid "$DEFAULT_SOCKET"
    if ! is_running /var/run/docker/containerd/containerd.pid containerd; then
      rm -f /var/run/docker/containerd/containerd{.pid,.sock,.sock.ttrpc,-debug.sock}
    fi
    setsid --fork dockerd "${ENGINE_FLAGS[@]}" </dev/null >>"$ENGINE_LOG" 2>&1
  fi
  local give_up_at=$((SECONDS + 90))
  until [[ $(ping_engine) == ok ]]; do
    ((SECONDS < give_up_at)) || fail "the Docker engine did not come up:"$'\n'"$(tail -n 15 "$ENGINE_LOG" 2>/dev/null)"
    sleep 0.2
  done
}

advise() {
  if has dockerd && [[ -d /run/systemd/system ]]; then
    fail "no Docker engine is running. Start it with: sudo systemctl start docker"
  elif has dockerd; then
    fail "no Docker engine is running. Start one with: sudo setsid --fork dockerd ${ENGINE_FLAGS[*]}"
  elif is_debian; then
    fail "Docker is not installed. Run this, then log in again: sudo apt-get install docker.io mmdebstrap && sudo usermod -aG docker $(id -un)"
  fi
  fail "Docker is not installed. Install Docker Engine with your system's package manager, then run: sudo systemctl enable --now docker && sudo usermod -aG docker $(id -un)"
}

ensure_engine() {
  case ${DOCKER_HOST:-} in
    "" | "unix://$DEFAULT_SOCKET" | unix:///run/docker.sock) ;;
    # An engine that the user chose is theirs to start; building the images says so if it does not answer.
    *) return ;;
  esac
  case $(ping_engine) in
    ok) return ;;
    EACCES) fail "this user may not use the Docker engine. Run this, then log in again: sudo usermod -aG docker $(id -un)" ;;
  esac
  if ((EUID != 0)) || ! is_debian; then advise; fi
  install_missing
  # Installing the package may have started it.
  [[ $(ping_engine) == ok ]] || start_engine
}
