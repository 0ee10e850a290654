# Scripted replies: three made-up note-taking apps, whatever the product.
# The lead first names too few, and one analyst meets an overloaded server.
replies:
  lead:
    - if: step == 'report'
      text: |
        # Rivals

        **Verdict:** nobody offers both offline use and shared editing at a low price.

        | Rival | Price | Strength | Weakness |
        |---|---|---|---|
        | Inkwell | $8 a month | Shared editing | No offline mode |
        | Slipbox | Free | Plain local files | No sharing |
        | Margin | $15 a month | Search | Slow on phones |

        The opening is small teams that travel.
    - if: turn == 1
      text: I will search by product and by complaint.
      tools:
        - { name: delegate, input: { agent: scout, task: List the most used note-taking apps for teams. } }
        - { name: delegate, input: { agent: scout, task: Find which note-taking apps people say that they switched to. } }
    - if: turn == 2
      json: [{ name: Inkwell, why: It leads among teams }, { name: Slipbox, why: People switch to it }]
    - json:
        - { name: Inkwell, why: It leads among teams }
        - { name: Slipbox, why: People switch to it }
        - { name: Margin, why: It wins large accounts }
  scout:
    - { if: "'switched' in prompt", text: "- Slipbox: free, with local files (slipbox.example)" }
    - "- Inkwell: shared notes (inkwell.example)\n- Margin: search across a company (margin.example)"
  analyst:
    - if: "'Inkwell' in prompt"
      json: { price: $8 a month, strength: Shared editing, weakness: No offline mode, sources: [inkwell.example/pricing] }
    - if: "'Slipbox' in prompt"
      json: { price: Free, strength: Plain local files, weakness: No sharing, sources: [slipbox.example] }
    - { if: attempt == 1, error: 529 }
    - json: { price: $15 a month, strength: Search, weakness: Slow on phones, sources: [margin.example/plans] }
