name: blog
description: Two writers compete on one outline; a judge picks or merges, and a checker scores the result.
model: anthropic/claude-sonnet-5-6
inputs:
  topic: { description: What the post is about }

agents:
  editor: { system: "You edit a blog for busy, well-read people. You prefer one sharp claim to a survey." }
  rigorous: { system: You write precisely. Every claim has a reason or an example. You invent no figures or quotes. }
  lively: { system: "You write vividly, in scenes and short sentences. You invent no figures or quotes." }
  judge: { system: You compare drafts on their merits and never on their length., model: anthropic/claude-opus-5-6 }
  checker: { system: "You score posts strictly. 7 of 10 is good work, and 10 is rare.", model: anthropic/claude-haiku-5-5 }
  rewriter: { system: You mend the faults that you are given and keep everything else. }

steps:
  - id: ideas
    agent: editor
    prompt: "Give five different angles for a post on this topic, each as one arguable claim: {{ topic }}"
    output: [string]
    validate: [{ that: reply | length == 5, else: Give exactly five. }]
  - id: pick
    agent: editor
    prompt: "Pick the angle that a reader would most likely pass on, and say why.\n{{ ideas }}"
    output: { angle: string, why: string }
  - id: outline
    agent: editor
    prompt: "Outline a 700-word post that argues: {{ pick.angle }}\nGive an opening, three sections and an ending."
  - id: drafts
    parallel:
      - { id: careful, agent: rigorous, prompt: "Write the post, in Markdown.\n{{ outline }}" }
      - { id: vivid, agent: lively, prompt: "Write the post, in Markdown.\n{{ outline }}" }
  - id: post
    agent: judge
    prompt: |
      Pick the better draft, or merge them if each has what the other lacks. Reply with the final post alone.
      <first>{{ drafts.careful }}</first>
      <second>{{ drafts.vivid }}</second>
  - id: marks
    agent: checker
    prompt: "Score this post from 0 to 10 on each count, and list what to mend.\n\n{{ post }}"
    output: { clarity: integer, evidence: integer, structure: integer, voice: integer, faults: [string] }
  - id: score
    value: marks.clarity + marks.evidence + marks.structure + marks.voice
    next: [{ if: score >= 30, to: end }, { if: visits.rewrite >= 2, to: end }]
  - id: rewrite
    agent: rewriter
    prompt: "This post scored {{ score }} of 40. Mend these, and reply with the post alone: {{ marks.faults }}\n\n{{ post }}"
    save: post
    next: marks

result: "{{ post }}"
