# Scripted replies: moving a made-up shop's orders to a new database, whatever the task.
# It is sized as heavy, and the critic finds one critical fault.
replies:
  triage:
    - json: { kind: code, size: heavy, questions: [How large is the orders table?, Who writes to it?] }
  researcher:
    - { if: "'How large' in prompt", text: "About 40 million rows, growing by 60,000 a day." }
    - The checkout service, and a nightly job that corrects refunds.
  architect: Write to both databases, copy the old rows in batches, compare, then switch reads. No downtime; the risk is drift.
  lead:
    - { if: step == 'brief', text: "40 million rows and two writers: checkout, and a nightly refund job." }
    - if: step == 'plan' and 'into one part' in prompt
      json: [{ id: all, goal: Write the whole migration, needs: [] }]
    - if: step == 'plan'
      json:
        - { id: schema, goal: Define the new table, needs: [] }
        - { id: writes, goal: Write to both databases, needs: [schema] }
        - { id: copy, goal: Copy the old rows, needs: [schema] }
        - { id: switch, goal: Compare and switch reads, needs: [writes, copy] }
    - |
      # Moving orders
      1. Create the new table.
      2. Make checkout write to both.
      3. Copy old rows, 10,000 at a time.
      4. Compare checksums, then switch reads.
  worker:
    - if: step == 'fix'
      text: |
        # Moving orders
        1. Create the new table.
        2. Make checkout **and the refund job** write to both.
        3. Copy old rows, 10,000 at a time.
        4. Compare checksums, then switch reads.
    - { if: "'part: Define' in prompt", text: "Same columns, keyed by order id, with an `updated_at`." }
    - { if: "'part: Copy' in prompt", text: "Batches of 10,000 by id, never overwriting a newer row." }
    - { if: "'part: Compare' in prompt", text: "Checksum each day's orders, and switch reads behind a flag." }
    - Checkout writes the old database first, and queues the write to the new one.
  critic:
    - if: "'refund job' in prompt"
      json: [{ severity: minor, fault: No date for dropping the old table }]
    - json: [{ severity: critical, fault: Refunds would never reach the new database }]
