name: endless-review
description: A reviewer that never passes the draft.
model: anthropic/claude-sonnet-5-6
limits: { visits: 6 }
agents:
  writer: { system: You write product notes. }
  reviewer: { system: Pass only work that could not be improved in any way. }
steps:
  - id: draft
    agent: writer
    prompt: "Announce dark mode in two sentences. {% if review is defined %}Mend: {{ review.comments }}{% endif %}"
  - id: review
    agent: reviewer
    prompt: "{{ draft }}"
    output: { passed: boolean, comments: [string] }
    next: [{ if: review.passed, to: end }, { to: draft }]
result: "{{ draft }}"
