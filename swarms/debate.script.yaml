# Scripted replies: whether to rewrite an old billing system, whatever the question.
replies:
  chair:
    - if: call == 1
      tools: [{ name: send, input: { to: all, text: Should we rewrite the billing system? Give your best case. } }]
    - if: "'Piece by piece' in request and 'Tests first' in request and 'Wrote `findings`' not in request"
      tools:
        - name: board_write
          input: { key: findings, value: [Each change takes weeks, The old code is the only record of the rules, Both accept a gradual replacement] }
    - if: "'Wrote `findings`' in request"
      text: Replace it piece by piece, behind tests of today's behaviour. A fixed legal deadline would change that.
    - if: "'six weeks' in request and 'ten years' in request and 'Answer this' not in request"
      tools:
        - { name: send, input: { to: advocate, text: "Answer this: the old code is the only record of the rules." } }
        - { name: send, input: { to: sceptic, text: "Answer this: every change is too slow.", priority: high } }
    - I will wait to hear from both sides.
  advocate:
    - { if: "'Answer this' in last", text: "True. Piece by piece, then, checking each new part against the old one's output." }
    - Yes. A new price plan takes six weeks to ship, and two people understand the code.
  sceptic:
    - { if: "'Answer this' in last", text: "It is slow because nothing is tested. Tests first; then replace the worst part." }
    - No. It holds ten years of tax rules that are written down nowhere else.
