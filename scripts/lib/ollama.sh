# The Ollama that the tests run: the one on PATH, else conda-forge's CPU build in the cache.

# Only Ollama's own tests need it, and they fail with instructions, so a failure here is no more than a warning.
ensure_ollama() {
  local cache=${XDG_CACHE_HOME:-} prefix installer
  [[ $cache == /* ]] || cache=$HOME/.cache
  prefix=$cache/agentbox/ollama
  if command -v ollama >/dev/null || [[ -x $prefix/bin/ollama ]]; then return 0; fi

  if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
    say "the Ollama tests will fail: put ollama on PATH, or micromamba, mamba or conda to have it installed."
    return 0
  fi
  say "installing Ollama from conda-forge into $prefix"
  rm -rf "$prefix"
  if ! "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge 'ollama=*=cpu*' >&2; then
    rm -rf "$prefix"
    say "the Ollama tests will fail: it could not be installed, so put ollama on PATH."
  fi
}
