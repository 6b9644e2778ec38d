#!/usr/bin/env bash
# Checks all Python and Java code, with the tools that install-test-servers.sh installs.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=${XDG_CACHE_HOME:-$HOME/.cache}/idmint/python/bin:$PATH

ruff check
ruff format --check
mypy --strict --python-version 3.10 clients/python/idmint

classes=$(mktemp -d)
trap 'rm -rf "$classes"' EXIT
javac=(javac --release 17 -encoding UTF-8 -Xlint:all -Werror)
"${javac[@]}" -d "$classes/client" clients/java/module-info.java clients/java/idmint/*.java
find bench test/servers -name '*.java' -exec "${javac[@]}" -cp "$classes/client" -d "$classes/users" {} +
