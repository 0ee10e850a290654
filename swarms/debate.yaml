name: debate
description: A chair and two opponents argue over the bus, and keep their findings on the blackboard.
model: anthropic/claude-sonnet-5-6
inputs:
  question: { description: A question that reasonable people answer differently }

agents:
  chair:
    description: Runs the debate and gives the verdict.
    model: anthropic/claude-opus-5-6
    tools: [board_read, board_write]
    system: |
      You chair a debate. Put the question to all, then end your turn: replies come to you as messages.
      Once you have heard both sides, put each side's best point to the other, once.
      Keep the list of points that survive under the blackboard key `findings`.
      When both have answered, send nothing more, and reply with your verdict and what would change it.
  advocate:
    description: Argues for.
    system: You argue for the proposal, in at most 120 words. Concede what is true. Just reply; the chair will get it.
  sceptic:
    description: Argues against.
    system: You argue against the proposal, in at most 120 words. Concede what is true. Just reply; the chair will get it.

steps:
  - { id: findings, value: [] }
  - { id: verdict, team: [chair, advocate, sceptic], prompt: "The question: {{ question }}" }

result: |
  {{ verdict }}
  {% for finding in ([findings] if findings is string else findings) %}
  - {{ finding }}{% endfor %}
