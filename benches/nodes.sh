#!/bin/sh
# Lands tickets whose agents only sleep, on a cluster of one size after another, and prints the time.
# Then it measures how many commands a second the same cluster takes.
#
#   benches/nodes.sh ASSIZE TICKETS SLOTS SLEEP_SECONDS NODES...
#
# It starts a PostgreSQL of its own. As root, that runs as `nobody`.
set -eu
assize=$(realpath "$1") tickets=$2 slots=$3 sleep=$4
shift 4

scratch=$(mktemp -d)
for bin in /usr/lib/postgresql/*/bin; do :; done
export HOME="$scratch" XDG_STATE_HOME="$scratch/state" GIT_CONFIG_NOSYSTEM=1
git config --global user.name Bench
git config --global user.email bench@example.invalid

postgres() {
    program=$bin/$1
    shift
    [ "$(id -u)" != 0 ] || { setpriv --reuid 65534 --regid 65534 --clear-groups "$program" "$@"; return; }
    "$program" "$@"
}

sql() {
    postgres psql -XAtq -h "$scratch/pg" -U assize -d postgres -c "$1"
}

stop_nodes() {
    for node in "$scratch"/node*; do
        [ ! -d "$node" ] || (cd "$node" && "$assize" stop --force >/dev/null) || true
    done
    rm -rf "$scratch"/node* "$scratch/remote.git" "$scratch/state"
}

# One client on each node writes keys, each waiting for its answer, so all contend for the log's head.
write_at_once() {
    began=$(date +%s%3N)
    for n in $(seq "$1"); do
        (cd "node$n" && for key in $(seq 200); do "$assize" kv set "$n/$key" 1 >/dev/null; done) &
    done
    wait
    ms=$(($(date +%s%3N) - began))
    echo "$1 node(s): $(cd node1 && "$assize" kv list | grep -c /) commands in $ms ms"
}

cd "$scratch"
chmod 711 .
mkdir -p pg tickets first/.agents/assize/flows
[ "$(id -u)" != 0 ] || chown 65534:65534 pg
postgres initdb -D pg/data -U assize -A trust --no-sync >/dev/null
postgres pg_ctl -s -D pg/data -l pg/log -o "-h '' -k $scratch/pg" start
trap 'stop_nodes; postgres pg_ctl -s -D pg/data -m immediate stop; rm -rf "$scratch"' EXIT
export ASSIZE_POSTGRES_URL="host=$scratch/pg user=assize dbname=postgres"

cat >first/agent.sh <<END
sleep $sleep
echo done >"\$ASSIZE_TICKET_ID" && git add . && git commit -qm "\$ASSIZE_TICKET_ID"
END
cat >first/.agents/assize/config.yaml <<END
log: { postgres_url_env: ASSIZE_POSTGRES_URL }
cluster: { remote: origin }
scheduler: { max_parallel_tasks: $slots }
agent: { targets: { sleeper: { cmd: [sh, agent.sh] } } }
END
cat >first/.agents/assize/flows/default.yaml <<END
stages: [{ name: build, action: agent }, { name: merge, action: { builtin: merge } }]
END
(cd first && git init -qb main && git add . && git commit -qm First)
for n in $(seq "$tickets"); do
    printf -- '---\nname: Ticket %s\n---\nSleep.\n' "$n" >"tickets/$n.md"
done

for count in "$@"; do
    git clone -q --bare first remote.git
    for n in $(seq "$count"); do
        git clone -q remote.git "node$n"
        (cd "node$n" && ASSIZE_NODE=node$n "$assize" daemon >/dev/null)
    done
    began=$(date +%s%3N)
    (cd node1 && "$assize" post "$scratch"/tickets/*.md >/dev/null)
    for n in $(seq "$tickets"); do
        (cd node1 && "$assize" wait "TICK-$n" >/dev/null)
    done
    ms=$(($(date +%s%3N) - began))
    echo "$count node(s): $tickets tickets in $ms ms;" \
        "$(sql 'SELECT count(*) FROM assize_log') appends, $(sql 'SELECT max(seq) FROM assize_log') events"
    write_at_once "$count"
    stop_nodes
    sql 'DROP TABLE assize_log, assize_leases'
done
