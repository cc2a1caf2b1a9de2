#!/bin/bash
# For the VNN-COMP harness: installs the dependencies and builds qverify.
set -euo pipefail
if [ "$*" != v1 ]; then
    echo "usage: install_tool.sh v1" >&2
    exit 1
fi
cd "$(dirname "$(realpath "$0")")/../.."

scripts/install-packages build
scripts/build
