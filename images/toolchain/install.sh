# Installs the packages named, with whichever package manager the base has.
set -e
if command -v apt-get >/dev/null; then
  apt-get update
  DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$@"
  rm -rf /var/lib/apt/lists/*
elif command -v dnf >/dev/null; then
  dnf install --assumeyes "$@"
  dnf clean all
else
  echo "The base has neither apt-get nor dnf; install with run instead of packages." >&2
  exit 1
fi
