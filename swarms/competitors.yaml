name: competitors
description: A strong model finds a product's rivals, cheaper ones study them side by side, and it writes the report.
model: anthropic/claude-haiku-5-5
inputs:
  product: { description: The product whose rivals to study }

agents:
  lead:
    model: anthropic/claude-opus-5-6
    system: You lead market research. You delegate searching, and you say plainly what is not known.
    delegates: [scout]
  scout:
    description: Searches the web and lists what it finds, with links.
    system: You search for what you are asked, and list each find with one line and a link.
    tools: [web_search]
  analyst:
    system: You study one company from public sources. Give a link for each fact, and write "unknown" rather than guess.
    tools: [web_search]
    fallback: [anthropic/claude-sonnet-5-6]

steps:
  - id: rivals
    agent: lead
    prompt: "Have the scout search, then name the three to five rivals that a buyer would weigh against: {{ product }}"
    output: [{ name: string, why: string }]
    validate: [{ that: 3 <= reply | length <= 5, else: Name three to five rivals. }]
  - id: profiles
    each: rivals
    as: rival
    agent: analyst
    prompt: "Study {{ rival.name }} as a rival to {{ product }}. It was chosen because: {{ rival.why }}"
    output: { price: string, strength: string, weakness: string, sources: [string] }
    deadline: 180s
    on_error: skip
  - id: report
    agent: lead
    prompt: |
      Write a Markdown report on the rivals of {{ product }}: a verdict, a table, then the openings that they leave.
      Delegate nothing more. A profile of null ran out of time; say so.
      {% for rival in rivals %}{{ rival.name }}: {{ profiles[loop.index0] }}
      {% endfor %}
