#!/bin/sh
# Shows that the checkers bite: plants each bug of bugs.tsv in a scratch copy of the rules, and
# fails unless the simulator catches it, with the checker that the table names.
#
# Every bug sits behind a variable of its own, so one build serves them all.
set -eu
cd "$(dirname "$0")/../../.."

MOST_WORLDS=1024
tab=$(printf '\t')
scratch=$PWD/target/planted
assize=$scratch/target/debug/assize

# Prints the table's rows, each after its line number.
bugs() {
    grep -n '^[a-z]' engine/sim/planted/bugs.tsv | sed "s/:/$tab/"
}

# plant LINE FILE OLD NEW
plant() {
    OLD=$3 NEW="(if std::env::var_os(\"BUG_$1\").is_some() { $4 } else { $3 })" awk '
        at = index($0, ENVIRON["OLD"]) {
            $0 = substr($0, 1, at - 1) ENVIRON["NEW"] substr($0, at + length(ENVIRON["OLD"]))
            found++
        }
        { print }
        END { exit found != 1 }' "$2" >"$2.planted" || {
        echo "bugs.tsv:$1: its expression does not stand exactly once in $2" >&2
        return 1
    }
    mv "$2.planted" "$2"
}

# hunt LINE CHECKER: prints the first seed on which that checker complains. A bug may make the
# rules loop, so each batch has a time limit.
hunt() {
    seed=0 runs=1
    while [ "$seed" -lt "$MOST_WORLDS" ]; do
        found=$(env "BUG_$1=1" timeout 30 "$assize" --json sim --seed "$seed" --runs "$runs" 2>/dev/null |
            sed 's/{"checker"/\n&/g' |
            sed -n "/\"checker\":\"$2\"/s/.*\"seed\":\([0-9]*\)[,}].*/\1/p" | head -n 1)
        [ -z "$found" ] || { echo "$found" && return; }
        seed=$((seed + runs))
        runs=$((seed < 32 ? seed : 32))
    done
    return 1
}

rm -rf "$scratch/source"
mkdir -p "$scratch/source"
git ls-files --cached --others --exclude-standard | tar -cf - -T - | tar -xmf - -C "$scratch/source"
bugs | while IFS=$tab read -r line _ file old new; do
    plant "$line" "$scratch/source/engine/core/src/decide/$file" "$old" "$new"
done
sed -i '1i #![allow(unused_parens)]' "$scratch/source/engine/core/src/decide/mod.rs"
cargo build --quiet --locked --manifest-path "$scratch/source/Cargo.toml" --target-dir "$scratch/target"

"$assize" sim --seed 0 --runs 32 >/dev/null || {
    echo "the rules break a promise with no bug switched on" >&2
    exit 1
}
bugs | {
    caught=0 missed=0
    while IFS=$tab read -r line checker file old _; do
        if seed=$(hunt "$line" "$checker"); then
            caught=$((caught + 1)) result="seed $seed"
        else
            missed=$((missed + 1)) result=MISSED
        fi
        printf '%-10s %-44s %s: %s\n' "$result" "$checker" "$file" "$old"
    done
    echo "$caught caught, $missed missed"
    [ "$missed" = 0 ]
}
