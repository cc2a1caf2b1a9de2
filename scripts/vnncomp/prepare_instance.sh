#!/bin/bash
# For the VNN-COMP harness. Nothing needs converting or warming up, so this only checks that the
# model can be read: the harness skips an instance whose preparation fails.
set -euo pipefail
if [ $# -ne 4 ] || [ "$1" != v1 ]; then
    echo "usage: prepare_instance.sh v1 CATEGORY MODEL PROPERTY" >&2
    exit 1
fi

"${QVERIFY:-$(dirname "$(realpath "$0")")/../../build/qverify}" inspect "$3" >/dev/null
