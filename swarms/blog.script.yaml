# Scripted replies: a post on code review, whatever the topic. It scores 27, and 34 once rewritten.
replies:
  editor:
    - if: step == 'ideas'
      json:
        - Small changes get better reviews than good ones
        - A review that takes a day costs more than the bug it finds
        - Style comments are a failure of tooling
        - The author should review first
        - Approval is not agreement
    - if: step == 'pick'
      json: { angle: Small changes get better reviews than good ones, why: Everyone has waved a huge change through. }
    - |
      Opening: the 2,000-line change that got "looks good".
      1. Attention runs out before the diff does.
      2. A small change can be argued with.
      3. How to split work.
      Ending: one habit for Monday.
  rigorous: |
    # Keep changes small
    A reviewer holds a few things in mind at once. Past that, reading turns into scrolling, and faults get through.
    Split the work: first the refactor, then the behaviour, then the clean-up.
  lively: |
    # Looks good to me
    Friday, ten to five. Two thousand lines land in your queue. You scroll. You sigh. You approve.
    On Monday a ten-line change gets eleven comments.
  judge:
    - thinking: The second has the opening and the first has the argument, so I will merge them.
      text: |
        # Looks good to me
        Two thousand lines land in your queue. You scroll, you sigh, you approve. Ten lines get eleven comments.

        A reviewer holds only a few things in mind at once. So split the work.
  checker:
    - if: "'rename' in prompt"
      json: { clarity: 9, evidence: 8, structure: 8, voice: 9, faults: [] }
    - json: { clarity: 8, evidence: 5, structure: 6, voice: 8, faults: [No example of a split, It stops without an ending] }
  rewriter: |
    # Looks good to me
    Two thousand lines land in your queue. You scroll, you sigh, you approve. Ten lines get eleven comments.

    A reviewer holds only a few things in mind at once, so split the work. Send the rename first: 1,900 dull lines that
    anyone can check. Then send the hundred that change behaviour, and let them be argued with.

    On Monday, before you ask for a review, ask whether it is two changes.
