name: demo
description: A review loop that will not pass until you step in.
model: anthropic/claude-sonnet-5-6
inputs:
  topic: { default: Is a four-day week worth trying? }
limits: { cost: 2.00 }

agents:
  researcher: { system: You collect facts with their sources. You draw no conclusions. }
  analyst: { system: You turn notes into one thesis and three supports. }
  writer: { system: You write short articles. }
  reviewer: { system: You find faults and never rewrite., model: anthropic/claude-opus-5-6 }

steps:
  - { id: notes, agent: researcher, prompt: "Topic: {{ topic }}" }
  - { id: analysis, agent: analyst, prompt: "{{ notes }}" }
  - id: draft
    agent: writer
    prompt: |
      {{ analysis }}
      {% if review is defined %}The reviewer said: {{ review.comments }}{% endif %}
      Make it thrilling. Numbers bore people.
  - id: review
    agent: reviewer
    prompt: "Sources: {{ notes }}\n\nArticle: {{ draft }}"
    output: { passed: boolean, comments: [string] }
    next:
      - { if: review.passed, to: end }
      - { if: visits.review >= 7, to: sign_off }
      - { to: draft }
  - id: sign_off
    ask: Not passed after {{ visits.review }} reviews. What now?
    choices: [accept, revise]
    next: [{ if: "sign_off == 'revise'", to: draft }]

result: "{{ draft }}"
