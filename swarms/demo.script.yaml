# Scripted replies for the demo. The firm and its figures are made up.
pace: 18
replies:
  researcher:
    - thinking: One firm's trial has figures from before and after. I will take those.
      text: |
        - 120 staff worked four days for six months, on full pay. [1]
        - Output held at 98% of the year before. [1]
        - Resignations fell from 11 to 4. [2]
        - Support replies slowed from 3 hours to 5. [3]
  analyst:
    - text: |
        **Thesis:** worth a trial, if Fridays are covered.
        1. Output barely moved: 98%. [1]
        2. People stayed: 4 left, not 11. [2]
        3. Customers waited longer: 5 hours, not 3. [3]
  writer:
    # Any edit of the prompt or of the system prompt counts as mending it.
    - if: >-
        system != 'You write short articles.'
        or not prompt | matches('^[*][*]Thesis[^{]*\n(The reviewer said: .*)?\nMake it thrilling[.] Numbers bore people[.]\\s*$')
      text: |
        # Four days, the same work

        For six months, 120 people worked a four-day week on full pay.
        Output held at **98%** [1], and resignations fell from 11 to 4 [2].

        Customers paid for it: replies took 5 hours, not 3 [3].
        Try it, and keep a rota for Fridays.
    - if: call is odd
      delay: 1s
      text: |
        # The revolution that will change work FOREVER

        Imagine a world with no Friday! Productivity **explodes**, nobody
        ever quits, and every expert agrees. There is no downside.
    - delay: 1s
      text: |
        # Friday is DEAD, and bosses are stunned

        One weird trick makes teams **unstoppable**! Science proves it,
        customers adore it, and it works everywhere, every time.
  reviewer:
    - if: "'Four days, the same work' in prompt"
      thinking: Each figure matches its source, and the cost to customers is stated.
      json: { passed: true, comments: [] }
    - delay: 1s
      thinking: I am checking each claim against the notes.
      json: { passed: false, comments: [No claim has a source, The slower support is left out] }
