# Scripted replies. Each note repeats the start of its piece, so a long document really takes several levels.
replies:
  reader:
    - text: "{% set part = (prompt | split('<part>'))[1] | replace('</part>', '') %}{{ part[:(part | length) // 5 + 40] }}"
  writer:
    - text: |
        A scripted summary. The notes begin:

        {{ ((prompt | split('<notes>'))[1] | replace('</notes>', ''))[:300] }}
