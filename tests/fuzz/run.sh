#!/bin/bash
# run.sh BUILD SECONDS [TARGET...]: runs each target, or all, under libFuzzer for that long.
# What it learns stays in BUILD/corpus, and an input that fails is left in BUILD/findings.
set -euo pipefail
build=$1 seconds=$2
shift 2
programs=$build/tests/fuzz
targets=("$@")
[ $# -gt 0 ] || mapfile -t targets < <("$programs/quick")

status=0
mkdir -p "$build/findings"
for target in "${targets[@]}"; do
    corpus=$build/corpus/$target log=$build/findings/$target.log seeds=$(dirname "$0")/seeds/$target
    mkdir -p "$corpus"
    "$programs/quick" "$target" >"$corpus/made"
    [ ! -d "$seeds" ] || cp "$seeds"/* "$corpus"
    if FUZZ_TARGET=$target "$programs/libfuzzer" -max_total_time="$seconds" -max_len=40000 \
        -timeout=20 -artifact_prefix="$build/findings/$target-" "$corpus" 2>"$log"; then
        echo "$target: $(tail -n 1 "$log")"
    else
        echo "$target: FAILED; see $log"
        grep -aE 'does not hold|runtime error|SUMMARY|written to' "$log" || true
        status=1
    fi
done
exit $status
