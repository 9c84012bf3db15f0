name: helpdesk

agent: {kind: local, prefill: "Team:", max_tokens: 4, temperature: 0}

workspace:
  from: none

stages:
  answer: {prompt_file: prompt.md, attempts: 1}

blocks:
  gates:
    g2:
      - name: right team
        run: python3 "$PIPE_HARNESS_DIR/check.py"

evolve:
  tasks: messages.csv
  objective: pass
  trials: 60
  confirm: 40
  texts: [stages.answer.prompt]
  proposer: {kind: local, stages: [propose], max_tokens: 50}
