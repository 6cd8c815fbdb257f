#!/bin/sh
# What a sandbox adds to one execution: benches/sandbox.sh ASSIZE
#
# Tickets of 40 stages take turns with and without one. A stage is a command that does nothing, or an
# agent that only gives a verdict. A command has a private git directory only in a sandbox, so for it the
# cost of that is part of the difference.
set -eu
assize=$(realpath "$1") stages=40 rounds=7
scratch=$(mktemp -d -p /var/tmp)
trap 'run stop --force >/dev/null; rm -rf "$scratch"' EXIT
run() {
    env -i PATH="$PATH" HOME="$scratch/home" "$assize" "$@"
}

mkdir -p "$scratch/home" "$scratch/repo/.agents/assize/flows"
cd "$scratch/repo"
git init --quiet
git -c user.name=Bench -c user.email=bench@example.invalid commit --quiet --allow-empty -m First
echo 'agent: { targets: { own: { cmd: [assize, verdict, pass, --reason, Fine] } } }' >.agents/assize/config.yaml
flows='command-true command-false agent-true agent-false'
for flow in $flows; do
    action='action: { exec: ["true"] }'
    [ "${flow%-*}" = command ] || action='action: agent, result_check: reported'
    seq -f "- { name: s%g, $action, sandbox: ${flow#*-} }" $stages >".agents/assize/flows/$flow.yaml"
done

for _ in $(seq $rounds); do
    for flow in $flows; do
        began=$(date +%s%N)
        run add Bench --flow "$flow" --wait >/dev/null
        echo $((($(date +%s%N) - began) / stages / 1000)) >>"../$flow"
    done
done
median() {
    sort -n "../$1" | sed -n "$(((rounds + 1) / 2))p"
}
for kind in command agent; do
    with=$(median $kind-true) without=$(median $kind-false)
    echo "$kind: $with µs a stage with a sandbox, $without without, $((with - without)) more"
done
