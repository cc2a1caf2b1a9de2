#!/bin/bash
# For the VNN-COMP harness: decides one instance. The result file's first line is unsat, sat,
# timeout, unknown or error. After sat come the counterexample's inputs and outputs:
#
#   ((X_0 0.5)
#    (Y_0 -1.25))
set -euo pipefail
if [ $# -ne 6 ] || [ "$1" != v1 ]; then
    echo "usage: run_instance.sh v1 CATEGORY MODEL PROPERTY RESULT_FILE SECONDS" >&2
    exit 1
fi
model=$3 property=$4 result=$5 seconds=$6
qverify=${QVERIFY:-$(dirname "$(realpath "$0")")/../../build/qverify}
export LC_ALL=C

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
echo error >"$result"

# Prints the values of a .npy that qverify wrote, one to a line. The judges read them as doubles,
# and a float32 in its own fewest digits could then fall outside the box, so it is rebuilt from its
# bits and printed in full.
values() {
    local start type
    start=$((10 + $(od -An -j8 -N2 -tu2 --endian=little "$1")))
    type=$(head -c "$start" "$1" | sed -n "s/.*'descr': '.\([a-z][0-9]\)'.*/\1/p")
    if [ "$type" = f4 ]; then
        od -An -v -j"$start" -w4 -tu4 "$1" | awk '{
            exponent = int($1 / 2^23) % 256
            size = exponent ? ($1 % 2^23 + 2^23) * 2^(exponent - 150) : $1 % 2^23 * 2^-149
            printf "%.17g\n", ($1 >= 2^31 ? -size : size)
        }'
    else
        od -An -v -j"$start" -w"${type:1}" -t"${type/i/d}" "$1"
    fi
}

print_counterexample() {
    "$qverify" run "$model" --inputs "$1" --output "$work/outputs.npy" >&2
    values "$1" | awk '{ printf "%s(X_%d %s)\n", (NR == 1 ? "(" : " "), NR - 1, $1 }'
    values "$work/outputs.npy" |
        awk '{ printf "%s (Y_%d %s)", (NR == 1 ? "" : "\n"), NR - 1, $1 } END { print ")" }'
}

status=0
"$qverify" verify "$model" --vnnlib "$property" --timeout "$seconds" \
    --json "$work/results.jsonl" --counterexamples "$work/found" || status=$?
case $status in
0) echo unsat ;;
1)
    echo sat
    print_counterexample "$work"/found/*.npy
    ;;
2) if grep -q '"reason": *"timeout"' "$work/results.jsonl"; then echo timeout; else echo unknown; fi ;;
*) echo error ;;
esac >"$work/result"
cat "$work/result" >"$result"
