# Scripted replies to "How many times a day do a clock's hands overlap?", whatever the question. The vote splits 2, 2, 1.
replies:
  voter:
    - if: path in ['votes[0]', 'votes[3]']
      json: { reasoning: "They meet once an hour, and a day has 24.", answer: "24" }
    - if: path == 'votes[2]'
      json: { reasoning: "Eleven times in twelve hours, twice, plus midnight again.", answer: "23" }
    - json: { reasoning: "The minute hand makes 24 turns and the hour hand 2, so it passes 22 times.", answer: "22" }
  arbiter:
    - thinking: Once an hour forgets that the hour hand moves, and 23 counts midnight twice.
      json: { reasoning: "Overlaps are laps gained: 24 less 2.", answer: "22" }
