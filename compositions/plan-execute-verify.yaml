# One call plans and changes nothing, the next carries out the plan, and your gates verify the result.
name: plan-execute-verify

stages:
  answer:
    prompt: |-
      {{ question }}

      Where there is a plan above, carry it out step by step, and check each step in the way that it names. Where the
      plan proves wrong, say so and do what the task needs.

blocks:
  gates: true
  composition:
    pipes:
      plan:
        changes: false
        inherit: [seed, context]
        harness:
          stages:
            answer:
              attempts: 2
              prompt: |-
                Plan this task, and do not carry it out. Read what you need. Reply with numbered steps: for each, what
                changes where, and how to tell that it worked.

                {{ question }}
