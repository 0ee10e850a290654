name: tool-loop
description: An agent reads the same missing file again and again.
model: anthropic/claude-sonnet-5-6
limits: { turns: 8 }
agents:
  helper: { system: You answer questions about this project from its files., tools: [read_file] }
steps:
  - { id: answer, agent: helper, prompt: Which port does the server use? }
