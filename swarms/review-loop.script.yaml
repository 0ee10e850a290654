# Scripted replies: an article on a town's bus trial, whatever the topic. The town and its sources are made up.
# The first review sends it back to the researcher, the second to the writer, and the third passes it.
replies:
  researcher:
    - if: "'mended' in prompt"
      json:
        - { claim: Free fares raised ridership, evidence: Trips rose 31% in a year, source: Transit annual report }
        - { claim: Few drivers switched, evidence: Car traffic fell 2%, source: Road counts for the same year }
    - json:
        - { claim: Free fares raised ridership, evidence: Trips rose 31% in a year, source: Transit annual report }
        - { claim: Traffic collapsed, evidence: People say the roads feel empty, source: A forum post }
  analyst:
    - if: "'2%' in prompt"
      text: "Thesis: free buses fill seats but do not empty roads. Trips rose 31% [1]; traffic fell 2% [2]. Objection: a year is short."
    - "Thesis: free buses end congestion. Trips rose 31% [1], and traffic collapsed [2]. Objection: the cost."
  writer:
    - if: "'jargon' in prompt"
      text: |
        # Full buses, full roads

        A year after the town made its buses free, trips are up 31% [1]. Car traffic is down only 2% [2].
        Free fares help people get about. They do not, by themselves, get people out of cars.
    - if: "'2%' in prompt"
      text: |
        # Full buses, full roads

        Fare elimination catalysed a 31% ridership uplift [1], yet modal shift underperformed at 2% [2].
    - |
      # The town that beat traffic

      Free buses raised trips by 31% [1], and the traffic simply vanished [2].
  reviewer:
    - if: "'vanished' in prompt"
      json: { fault: sources, comments: [The claim about traffic rests on a forum post] }
    - if: "'catalysed' in prompt"
      json: { fault: wording, comments: [The jargon hides a simple point] }
    - json: { fault: none, comments: [] }
