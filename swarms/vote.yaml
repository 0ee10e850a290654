name: vote
description: Independent answers and a majority, with an arbiter when there is none.
model: anthropic/claude-sonnet-5-6
inputs:
  question: { description: A question with a short answer }
  voters: { default: 5, type: integer }

agents:
  voter:
    system: Think the question through, then give the shortest answer that settles it, with no units, articles or full stop.
    output: { reasoning: string, answer: string }
  arbiter:
    system: You settle disagreements by the strength of the reasoning, never by the count.
    model: anthropic/claude-opus-5-6
    output: { reasoning: string, answer: string }

steps:
  - { id: votes, each: range(voters) | list, agent: voter, prompt: "{{ question }}" }
  - { id: answers, value: "votes | map(attribute='answer') | map('trim') | map('lower') | list" }
  - id: answer
    value: answers | majority
    next: [{ if: "(answers | tally)[answer] * 2 > voters", to: end }]
  - id: ruling
    agent: arbiter
    prompt: "Question: {{ question }}\nNo answer has a majority: {{ votes }}"
  - { id: settle, value: ruling.answer, save: answer }

result: "{{ answer }}"
