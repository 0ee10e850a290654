name: review-loop
description: Research, analyse, write and review, with each kind of fault sent back to whoever can mend it.
model: anthropic/claude-sonnet-5-6
inputs:
  topic: { description: What to write about }
  tone: { default: plain }
limits: { cost: 3.00 }

agents:
  researcher:
    system: You collect claims, each with its evidence and a source that can be checked. You draw no conclusions and invent nothing.
  analyst: { system: "You turn notes into one thesis, three supports and the best objection. You use only the notes." }
  writer: { system: "You write Markdown in a {{ tone }} tone, under a # title. You add no facts, and cite notes as [1], [2]." }
  reviewer: { system: You find faults and never rewrite. You pass work that is sound., model: anthropic/claude-opus-5-6 }

steps:
  - id: notes
    agent: researcher
    prompt: |
      Topic: {{ topic }}
      {% if review is defined %}Your notes were {{ notes }}. Give them again with these mended: {{ review.comments }}{% endif %}
    output: [{ claim: string, evidence: string, source: string }]
  - id: analysis
    agent: analyst
    prompt: |
      Topic: {{ topic }}
      Notes: {{ notes }}
      {% if review is defined %}The last draft failed on: {{ review.comments }}{% endif %}
  - id: draft
    agent: writer
    prompt: |
      Write the article.
      Notes: {{ notes }}
      Argument: {{ analysis }}
      {% if review is defined %}Your last draft: {{ draft }}
      Mend these: {{ review.comments + broken }}{% endif %}
  - id: review
    agent: reviewer
    prompt: |
      Check the article against the notes. Name the deepest kind of fault: sources, then logic, then wording.
      Notes: {{ notes }}
      Article: {{ draft }}
    output: { fault: "none|wording|logic|sources", comments: [string] }
  # Rules that need no model, and that no model can talk its way past.
  - id: broken
    value: >-
      ([] if draft | matches('(?m)^# ') else ['It has no title'])
      + ([] if draft | matches('\\[\\d+\\]') else ['It cites no note'])
  - id: record
    value: "visits.review ~ '. ' ~ review.fault ~ ': ' ~ (review.comments + broken) | join('; ')"
    append: history
    next:
      - { if: "review.fault == 'none' and not broken", to: end }
      - { if: visits.review >= 3, to: sign_off }
      - { if: "review.fault == 'sources'", to: notes }
      - { if: "review.fault == 'logic'", to: analysis }
      - { to: draft }
  - id: sign_off
    ask: "Not passed after {{ visits.review - 1 }} revisions:\n{{ history | join('\n') }}\nWhat now?"
    choices: [accept, revise]
    next: [{ if: "sign_off == 'revise'", to: draft }]

result: "{{ draft }}"
