# shellcheck shell=bash
# pyenv rewrites its shims after each `pip install`, and fails the install where it may not.
pyenv-rehash() { command pyenv-rehash 2>/dev/null || true; }
export -f pyenv-rehash
