# .agents/assize/config.yaml. Every key is optional, and edits apply without a restart.
# Outside `agent`, the values shown are the defaults and the commented ones are examples.
version: 1

# Where finished work lands. Without it: the branch that was checked out at first start.
# target_branch: main

# Run in each new worktree before its first stage. Like every command here it is a list of
# arguments, with no shell; for one, write [sh, -c, "..."].
# setup: [npm, ci]

# Environment variables whose values are removed from output before it enters the log.
# secrets: [ANTHROPIC_API_KEY, OPENAI_API_KEY]

# flow:
#   # Must pass before work merges. It becomes the `verify` stage of the starter flows.
#   test_cmd: [cargo, test]

scheduler:
  max_parallel_tasks: 1   # runs at once; reviewers use their run's slot
  stall_report_after: 10m # flag a process that has printed nothing for this long
  stall_after: 2h         # end it after this long
  timeout: 24h            # end any process whose stage has no `timeout` of its own
  git_timeout: 10m        # end a git command that hangs

agent:
  default_target: claude
  # A target's command runs in the run's worktree and reads its prompt from stdin, unless it
  # uses "{prompt}" or "{prompt_file}". "{model}" and "{effort}" come from the stage, the ticket
  # or the target. These three edit files, run commands and commit without asking.
  targets:
    claude:
      model: opus
      effort: high
      cmd: [claude, -p, --output-format, stream-json, --verbose,
            --model, "{model}", --effort, "{effort}",
            --permission-mode, dontAsk, --allowedTools, "Bash,Edit,Write"]
    codex:
      model: gpt-5.6-sol
      effort: high
      # Its sandbox needs both git directories to commit, and the network to reach our socket.
      cmd:
        - sh
        - -c
        - >-
          exec codex exec --json -m "$1" -c "model_reasoning_effort=\"$2\"" -s workspace-write
          --add-dir "$(git rev-parse --path-format=absolute --git-common-dir)"
          --add-dir "$(git rev-parse --absolute-git-dir)"
          -c 'approval_policy="never"' -c sandbox_workspace_write.network_access=true
          -c allow_login_shell=false --disable unbounded_connection_retries -
        - codex
        - "{model}"
        - "{effort}"
    opencode:
      # Set `model: PROVIDER/MODEL` here or on each ticket.
      cmd:
        - sh
        - -c
        - exec opencode run --format json -m "$1" --dir "$(pwd)" --auto --title assize
        - opencode
        - "{model}"

worktree_dir: .worktrees  # one checkout for each run: keep your linters out of it
worktree_retention: 7d    # how long a finished run's worktree stays, or `never` to keep it
ticket_dir: .agents/assize/tickets
project_dir: .agents/assize/projects
output_limit: 256MiB      # of one process's output; past it, the head and the tail are kept

ids:
  ticket_prefix: TICK
