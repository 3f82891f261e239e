# Runs a set-up: run-steps.sh OPTIONAL_SECONDS [NEED NAME FOLDER COMMAND]...
# The server reads the lines that begin with [agentbox].
here=${0%/*}
optional_seconds=$1
shift

trust_extra_authorities() {
  cat "$here/extra-cas.pem" <(echo) /.agentbox/gateway/ca.pem >/tmp/extra-cas.pem 2>/dev/null
  grep -q CERTIFICATE /tmp/extra-cas.pem || return 0
  # Node adds its file to the system's authorities. The others replace them, so they get both in one file.
  cat /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /tmp/extra-cas.pem >/tmp/cas.pem 2>/dev/null
  export NODE_EXTRA_CA_CERTS=/tmp/extra-cas.pem
  export {SSL_CERT_FILE,PIP_CERT,REQUESTS_CA_BUNDLE,CURL_CA_BUNDLE,GIT_SSL_CAINFO,CARGO_HTTP_CAINFO}=/tmp/cas.pem
  if hash java 2>&- && openssl pkcs12 -export -nokeys -jdktrust anyExtendedKeyUsage -in /tmp/cas.pem \
    -passout pass:changeit -out /tmp/cas.p12; then
    JAVA_TOOL_OPTIONS+=" -Djavax.net.ssl.trustStore=/tmp/cas.p12 -Djavax.net.ssl.trustStorePassword=changeit"
  fi
}

# Java reads no proxy variable, and Cargo and Maven take a mirror only from a file.
configure_tools() {
  local port=${HTTP_PROXY##*:} scheme
  for scheme in http https; do JAVA_TOOL_OPTIONS+=" -D$scheme.proxyHost=127.0.0.1 -D$scheme.proxyPort=$port"; done
  export JAVA_TOOL_OPTIONS+=" -Dhttp.nonProxyHosts= -Daether.connector.http.useSystemProperties=true"
  export MAVEN_ARGS=--batch-mode
  # node-gyp would download the headers that lie beside Node.js.
  local node
  node=$(realpath "$(command -v node)" 2>/dev/null)
  [[ ! -f ${node%/bin/*}/include/node/node.h ]] || export npm_config_nodedir=${npm_config_nodedir:-${node%/bin/*}}
  # sh drops a variable with such a name, so an npm that an install script starts would ask the public registry.
  env | sed -n 's/^npm_config_\(@.*:registry=\)/\1/p' >/tmp/scopes
  [[ ! -s /tmp/scopes ]] || cat /tmp/scopes >>~/.npmrc
  if [[ -n $CARGO_MIRROR_URL ]]; then
    local index=${CARGO_MIRROR_URL#sparse+}
    mkdir -p ~/.cargo
    printf '[source.crates-io]\nreplace-with = "mirror"\n[source.mirror]\nregistry = "sparse+%s/"\n' "${index%/}" >~/.cargo/config.toml
  fi
  if [[ -n $MAVEN_MIRROR_URL ]]; then
    mkdir -p ~/.m2
    printf '<settings><mirrors><mirror><id>mirror</id><mirrorOf>central</mirrorOf><url><![CDATA[%s]]></url></mirror></mirrors></settings>\n' \
      "$MAVEN_MIRROR_URL" >~/.m2/settings.xml
  fi
}

# Leads what a package manager copied from the workspace back to the workspace's files.
link_copies() {
  [[ -z $linked && -w /workspace ]] || return 0
  linked=1
  # Without the toolchains, which may be too old for these scripts.
  local PATH=${PATH##*/commands:}
  if hash node 2>&-; then node "$here/link-node.cjs" || exit; fi
  if hash python3 2>&-; then python3 -I "$here/link-python.py" || exit; fi
}

configure_tools
trust_extra_authorities
count=$(($# / 4)) failed=
for ((step = 1; step <= count; step++)); do
  need=$1 name=$2 folder=$3 command=$4
  shift 4
  [[ $need != cache ]] || link_copies
  printf '\n[agentbox] step %d of %d: %s\n' "$step" "$count" "$name"
  limit=()
  [[ $need == required ]] || limit=(timeout --verbose --kill-after=5 "$((optional_seconds > SECONDS ? optional_seconds - SECONDS : 1))")
  # With -e, so that a failure on any line keeps a half-made install out of the cache.
  (cd "./$folder" && exec "${limit[@]}" bash -e -c -- "$command")
  status=$?
  ((status == 0)) || case $need in
    required) exit "$status" ;;
    optional) failed+=" $step" ;;
  esac
done
link_copies
printf '\n[agentbox] ended; failed steps:%s\n' "${failed:- none}"
