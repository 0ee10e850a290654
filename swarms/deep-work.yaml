name: deep-work
description: Sizes a task, then researches, plans, works in dependency order, and has a fresh critic check the result.
model: anthropic/claude-sonnet-5-6
inputs:
  task: { description: "The task. Put [LIGHT] in it to force the quick way." }

agents:
  triage: { system: You size tasks honestly. Most are lighter than they sound., model: anthropic/claude-haiku-5-5 }
  researcher:
    system: You answer one question from the files in this folder and from what you know, and say which is which.
    tools: [read_file, list_files, search_files]
  architect: { system: "You choose one approach, and name its interfaces, its risks and what it leaves out.", model: anthropic/claude-opus-5-6 }
  lead: { system: "You split work into parts that can be done apart, and join the parts into one whole." }
  worker: { system: "You do one part of a task, completely, and reply with the work itself." }
  critic: { system: You see only the task and the result. You report real faults and pad nothing., model: anthropic/claude-opus-5-6 }

steps:
  - id: sizing
    agent: triage
    prompt: |
      Classify this task, and list up to four questions that must be researched first. Light work has none.
      Size: light is one sitting; medium has a few parts; heavy needs a design; writing is a long text.
      {{ task }}
    output: { kind: "code|writing|analysis|research|debug", size: "light|medium|heavy|writing", questions: [string] }
    validate: [{ that: reply.questions | length <= 4, else: Give at most four questions. }]
  - { id: size, value: "'light' if '[LIGHT]' in task else sizing.size" }
  - id: research
    each: "[] if size == 'light' else sizing.questions"
    agent: researcher
    prompt: "Task: {{ task }}\nYour question: {{ item }}"
  - id: brief
    if: research
    agent: lead
    prompt: "Boil this down to one brief for everyone who works on the task. Keep disagreements.\nTask: {{ task }}\n{{ research }}"
  - id: design
    if: size == 'heavy'
    agent: architect
    prompt: "Task: {{ task }}\nBrief: {{ brief | default('none') }}"
  - id: plan
    agent: lead
    prompt: |
      Split this {{ sizing.kind }} task into {{ 'one part' if size == 'light' else 'one to five parts' }}.
      `needs` lists the ids of the parts whose results a part must see.
      Task: {{ task }}
      Brief: {{ brief | default('none') }}
      Design: {{ design | default('none') }}
    output: [{ id: string, goal: string, needs: [string] }]
    validate:
      - { that: "1 <= reply | length <= (1 if size == 'light' else 5)", else: That is the wrong number of parts. }
  - id: parts
    each: plan
    after: item.needs
    agent: worker
    prompt: |
      Task: {{ task }}
      Brief: {{ brief | default('none') }}
      Design: {{ design | default('none') }}
      Parts that yours builds on: {{ upstream }}
      Your part: {{ item.goal }}
  - id: work
    agent: lead
    prompt: "Join these parts into one result, settling any conflict. Reply with it alone.\nTask: {{ task }}\n{{ parts }}"
  - id: faults
    agent: critic
    prompt: "Task: {{ task }}\nResult: {{ work }}"
    output: [{ severity: "critical|major|minor", fault: string }]
    # Any serious fault earns one round of fixes; only a critical one earns a second.
    next:
      - { if: "visits.fix == 0 and faults | rejectattr('severity', 'eq', 'minor') | list", to: fix }
      - { if: "visits.fix == 1 and faults | selectattr('severity', 'eq', 'critical') | list", to: fix }
      - { to: delivery }
  - id: fix
    agent: worker
    prompt: "Mend these faults, worst first, and reply with the whole result.\n{{ faults }}\nTask: {{ task }}\nResult: {{ work }}"
    save: work
    next: faults
  - id: delivery
    value: "{'kind': sizing.kind, 'size': size, 'researchers': research | length, 'workers': parts | length, 'fixes': visits.fix}"

result: |
  {{ work }}

  ## Delivery
  {{ delivery.size | capitalize }} {{ delivery.kind }} task. Researchers: {{ delivery.researchers }}. Workers: {{ delivery.workers }}. Rounds of fixes: {{ delivery.fixes }}.
  Left open: {{ faults | map(attribute='fault') | join('; ') or 'nothing' }}.
