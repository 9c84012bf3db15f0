# Four steps up a `score:` gate. Each starts from the best so far, and is kept only if it beats that.
name: hill-climb

stages:
  answer:
    retry: restart
    prompt: &prompt |-
      {{ question }}

      The files are the best version so far. This is what the gates make of them:

      {{ baseline }}

      Make one change that improves on that. It is kept only if it does.

blocks:
  gates: true
  history: true
  composition:
    answer: if_needed
    pipes:
      step1: &step
        optional: true
        signal: "{{ question }}"
        inherit: [seed, context, constraints, gates, history]
        harness:
          stages:
            answer: {attempts: 2, retry: restart, prompt: *prompt}
      step2: {<<: *step, needs: [step1]}
      step3: {<<: *step, needs: [step2]}
      step4: {<<: *step, needs: [step3]}
