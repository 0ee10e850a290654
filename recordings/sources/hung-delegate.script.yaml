pace: 40
replies:
  lead:
    - if: turn == 1
      text: I will have both looked up at once.
      tools:
        - { name: delegate, input: { agent: trains, task: Find a Friday evening train from Paris to Lyon. } }
        - { name: delegate, input: { agent: hotels, task: Find a hotel in Lyon. } }
    - { if: "'given up' in last", text: Take the 18:00 on Friday. No hotel was found; book one near the old town. }
    - Take the 18:00 on Friday, and stay by the river in the old town.
  trains: The 18:00 takes two hours.
  hotels:
    - { if: "'every hotel' in system", text: "Starting with the first district: number one is", hang: true }
    - A small hotel by the river, in the old town.
