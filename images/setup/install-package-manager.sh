# install-package-manager.sh NAME VERSION [ALGORITHM.CHECKSUM]: puts the version that a project pins in the home folder.
# It is fetched like any other package, so a registry that serves no signatures will do.
set -eu
name=$1 version=$2 checksum=${3:-}
package=$name prefix=~/.local
if [[ $name == yarn ]]; then
  # The image's yarn command looks here, and passes the proxy on.
  prefix=~/.local/share/yarn-classic
  # Corepack's checksum for Yarn 2 and later is of another file than this package.
  [[ $version =~ ^[~^]?[01]($|\.) ]] || package=@yarnpkg/cli-dist prefix=~/.local/share/yarn-modern checksum=
fi
cd "$(mktemp -d)"
npm pack --loglevel=error --ignore-scripts "$package@$version" >/dev/null
tarball=$(ls ./*.tgz | sort --version-sort | tail -n 1)
[[ -z $checksum ]] || "${checksum%%.*}sum" --check --quiet <<<"${checksum#*.}  $tarball"
npm install --loglevel=error --global --prefix "$prefix" "$tarball"
