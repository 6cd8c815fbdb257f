stages:
  - name: build
    action: agent
  - name: review
    result_check:
      panel:
        reviewers:
          - { target: scripted-tester }
          - { target: scripted-sceptic }
          - { target: scripted-stylist }
        require: { quorum: 2 }
    fail_action: { return_to: build, attempts: 1 }
  - name: sync
    action: { builtin: sync }
    fail_action: { return_to: build, attempts: 1 }
  - name: merge
    action: { builtin: merge, ff_only: true }
    fail_action: { return_to: sync, attempts: 10 }
