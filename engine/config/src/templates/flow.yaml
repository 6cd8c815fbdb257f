# Save this as .agents/assize/flows/NAME.yaml, and a ticket chooses it with `flow: NAME`.
# A run takes the stages in order, in a worktree of its own. Each stage has:
#
#   name          unique in the flow
#   action        agent | { exec: [...] } | { builtin: sync } | { builtin: merge }
#                 | { builtin: pull_request }
#   result_check  commits | none | reported | human | goal | { goal: { max_turns: N, judge: T } }
#                 | { exec: [...] } | { panel: {...} }
#                 (left out: `commits` for an agent, otherwise `none`, which is the exit status)
#   fail_action   fail (if left out) | continue | { return_to: EARLIER_STAGE, attempts: 1 to 10 }
#   timeout       for each of its processes (left out: `scheduler.timeout`)
#   retries       for an `exec`: how often a failed command runs again on the same tree (0 to 10)
#   baseline      for an `exec`: true tries a failed command on the target branch alone
#   sandbox       `false`, or keys as under `sandbox` in config.yaml
stages:
  # The agent must exit 0 and add a commit. An agent stage may also set `target`, `model` and
  # `effort`, which otherwise come from the ticket.
  - name: build
    action: agent
    prompt: Write a failing test before the fix.
    result_check: commits
    timeout: 2h

  # An `exec` check runs once the action has succeeded. With `continue`, a failure is recorded
  # and stops nothing.
  - name: lint
    action: { exec: [cargo, clippy, --, -D, warnings] }
    result_check: { exec: [cargo, fmt, --check] }
    fail_action: continue

  # With `reported`, the stage passes only if its process runs `assize verdict pass`.
  # `return_to` repeats every stage from there on, and tells the agent what went wrong.
  - name: audit
    action: agent
    prompt: Look for input that reaches a shell or a query unescaped.
    result_check: reported
    fail_action: { return_to: build }

  # A panel judges once the action has succeeded. A seat that gives no verdict counts against.
  - name: review
    action: { exec: [true] }
    result_check:
      panel:
        prompt: prompts/review.md # a file in .agents/assize/, or the text itself; optional
        reviewers:                # 1 to 16
          - {}                    # the default target
          - { target: claude, model: sonnet }
          - { target: codex, effort: medium }
        require: { quorum: 2 }    # left out: all of them
        parallel: true            # false: one after another
        isolate: false            # true: a worktree for each seat
    fail_action: { return_to: build, attempts: 2 }

  # With `human`, the run waits for `assize approve` or `assize reject`, and uses no slot.
  # - name: sign-off
  #   action: { exec: [true] }
  #   result_check: human
  #   fail_action: { return_to: build }

  # Builds the commit that will land, on top of the target branch. From here to the merge, runs
  # queue, so keep agents and people above.
  - name: sync
    action: { builtin: sync }
    fail_action: { return_to: build }

  # A failure is put down to the work only if it happens twice, and not without the work.
  - name: verify
    action: { exec: [cargo, test] }
    retries: 1
    baseline: true
    fail_action: { return_to: build }

  # With `ff_only`, what lands is exactly what was verified. A flow without a merge leaves its
  # branch for you.
  - name: merge
    action: { builtin: merge, ff_only: true }
    fail_action: { return_to: sync, attempts: 10 }

  # Stages may follow the merge, but cannot sync or return across it.
  - name: announce
    action: { exec: [sh, -c, "git log -1 --oneline"] }
