name: taxonomy

agent: claude

stages:
  answer:
    prompt: |-
      File this message from a customer of a bicycle shop in taxonomy.md, under the id {{ task.id or "unnumbered" }}.
      End your reply with a line such as `Filed under: Orders > Late delivery`.

      {{ question }}

blocks:
  seed:
    file: builtin:seeds/taxonomy.md
    admit:
      - name: at least eight words
        matches: '(\S+\s+){7}\S'
  constraints:
    forbid: [README.md]
    max_changed_files: 1
    max_changed_lines: 20
    forbid_patterns:
      - {matches: '^ {6,}-', reason: the tree has at most three levels}
      - {matches: '(?i)- (other|general|miscellaneous):', reason: a topic says what its texts are about}
  gates:
    g2:
      - name: says where
        matches: '(?m)^Filed under: \S'
      - name: well filed
        judge: |-
          The changes add the message's id to exactly one topic of taxonomy.md, and that topic's definition fits what
          the message is mainly about. A new topic overlaps none that was there. No earlier id is lost.
  human:
    when: unsure
