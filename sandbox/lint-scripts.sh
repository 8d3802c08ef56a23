#!/usr/bin/env bash
# Checks the shell scripts and the GitHub workflows.
set -euo pipefail
# shellcheck source=sandbox/lib.sh
source "$(dirname "$0")/lib.sh"

need micromamba "install it (https://mamba.readthedocs.io)"
linters=$(cached "linters-$ACTIONLINT_VERSION-$SHELLCHECK_VERSION" "Installing actionlint and ShellCheck" \
  conda_install "actionlint=$ACTIONLINT_VERSION" "shellcheck=$SHELLCHECK_VERSION")
PATH=$linters/bin:$PATH
cd "$ROOT"
shellcheck --external-sources sandbox/*.sh .ci/run
actionlint
