#!/usr/bin/env bash
# Installs the programs that the tests start, on Debian or Ubuntu. With all of them present it does nothing.
# Some packages also start a system service. The tests use none of those, so they may be disabled.
set -euo pipefail

# prometheus brings promtool, and systemd brings systemd-analyze. gcc builds the addon that forks a test's process.
packages=(mariadb-server galera-4 rsync postgresql pgbouncer pgpool2 zookeeper libslf4j-java nginx-light redis-server
  wrk libfaketime prometheus systemd openssl curl python3 procps gcc libc6-dev default-jdk-headless)
# Ubuntu's chromium is a snap, and GitHub's runners come with a browser.
command -v chromium >/dev/null || packages+=(chromium)

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done

if ((${#missing[@]})); then
  root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || root=(sudo "${root[@]}")
  "${root[@]}" apt-get update -q
  "${root[@]}" apt-get install -qy --no-install-recommends "${missing[@]}"
fi

# from_conda_forge FOLDER PROGRAM PACKAGE...
from_conda_forge() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/idmint/$1 program=$2
  shift 2
  [[ ! -x $prefix/bin/$program ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "$program comes from conda-forge, and micromamba is missing. Install micromamba and run this again." >&2
    exit 1
  fi
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

# Debian carries neither of these, and Ubuntu's MySQL cannot be installed beside MariaDB.
from_conda_forge mysql mysqld mysql-server
from_conda_forge mongodb mongod mongodb

# The oldest Python that the client supports, with its checkers, and a Python with no GIL.
from_conda_forge python mypy python=3.10 pip ruff mypy
from_conda_forge python-no-gil python python-freethreading
