# Three calls explore side by side, a fourth narrows their findings to one approach, and that one is built.
name: explore-narrow

stages:
  answer:
    prompt: |-
      {{ question }}

      Where an approach has been chosen above, follow it.

blocks:
  gates: true
  composition:
    pipes:
      smallest:
        <<: &explorer
          optional: true
          changes: false
          brief: false
          inherit: [seed, context]
          harness:
            stages:
              answer:
                attempts: 1
                prompt: |-
                  {{ question }}

                  Try things out freely: your changes are thrown away. Reply with the approach, what you saw that
                  speaks for it, and its risks.
        signal: "Explore the smallest change that would do this task.\n\n{{ question }}"
      deepest:
        <<: *explorer
        signal: "Explore the cause behind this task, and how to deal with it for good.\n\n{{ question }}"
      different:
        <<: *explorer
        signal: "Set aside the obvious way to do this task, and explore another.\n\n{{ question }}"
      narrow:
        needs: [smallest, deepest, different]
        changes: false
        inherit: [seed, context]
        harness:
          stages:
            answer:
              attempts: 2
              prompt: |-
                Choose one approach to the task below, and do not carry it out. Weigh what the explorers found, and
                check what you doubt. Reply with that approach alone, in enough detail to build it.

                {{ question }}
