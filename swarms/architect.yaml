name: architect
description: An architect that never touches files sends out waves of explorers and builders, with a review after each.
inputs:
  task: { description: What to change in the code in this folder }

agents:
  architect:
    model: anthropic/claude-opus-5-6
    memory: keep
    tools: [ask]
    system: |
      You plan changes to a codebase that you cannot see. If the goal is unclear, ask before you plan.
      Work in waves of contracts that can run at once. Send explorers to learn, and builders only once you know enough.
      A worker sees nothing but its contract. `files` are the exact paths that a builder may write; an explorer has none.
  explorer:
    model: anthropic/claude-haiku-5-5
    tools: [read_file, list_files, search_files]
    system: You answer questions about code, with paths and line numbers. You report what is there and propose nothing.
  builder:
    model: anthropic/claude-sonnet-5-6
    tools: [read_file, list_files, search_files, write_file, edit_file]
    scope: { write: ["**"] }
    system: You carry out one contract, in the style of the code around it. Report what you changed and what you could not.
  reviewer:
    model: anthropic/claude-sonnet-5-6
    tools: [read_file, list_files, search_files]
    system: You check work against its contract by reading the files. You take no report on trust.

steps:
  - id: plan
    agent: architect
    prompt: |
      {% if review is defined %}Reports: {{ wave }}
      Review: {{ review }}
      Plan the next wave. If the task is done, give no contracts and sum up.
      {% else %}The task: {{ task }}
      Plan the first wave.{% endif %}
    output:
      summary: string
      contracts: [{ role: "explorer|builder", goal: string, files: [string], constraints: string, inputs: string, acceptance: string }]
    validate:
      - that: reply.contracts | map(attribute='files') | flatten | tally | items | selectattr('1', 'gt', 1) | list == []
        else: Two contracts of one wave share a file.
    next: [{ if: not plan.contracts, to: end }]
  - id: wave
    each: plan.contracts
    as: contract
    agent: "{{ contract.role }}"
    scope: { write: "{{ contract.files }}" }
    prompt: |
      Goal: {{ contract.goal }}
      Files you may write: {{ contract.files }}
      Constraints: {{ contract.constraints }}
      Inputs: {{ contract.inputs }}
      Acceptance: {{ contract.acceptance }}
  - id: review
    agent: reviewer
    prompt: "Contracts: {{ plan.contracts }}\nReports: {{ wave }}"
    output: { findings: [{ finding: string, evidence: string }], verdict: "accept|rework" }
    next: plan

result: "{{ plan.summary }}"
