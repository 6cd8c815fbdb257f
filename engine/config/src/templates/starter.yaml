# Edits apply without a restart. `assize template config` explains every key.
version: 1

agent:
{agents}

# Must pass, on top of the latest target branch, before work merges. It is a list of arguments with
# no shell; for one, write [sh, -c, "..."].
{tests}

landing:
  method: squash # one commit a ticket; or `rebase`, or `merge`
{remote}

# Keeps agents and commands from your files, keys and network. `assize sandbox -- COMMAND` tries it.
{sandbox}

scheduler:
  max_parallel_tasks: 1 # runs at once
