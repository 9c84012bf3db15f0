name: tour
agent: {kind: command, run: sh "$PIPE_HARNESS_DIR/agent.sh"}
vars: {fast: 0}
stages:
  answer: {attempts: 2}
blocks:
  context: {files: [NOTES.md]}
  history: true
  wiki: {distil: false}
  constraints: {rules: [Keep it short.]}
  gates:
    g1: [{name: has words, matches: '\w'}]
    g2: [{name: tests, run: sh tests/test_add.sh}]
    g3: [{name: names the sign, matches: sign}]
  human: {enabled: false}
  seed: true
  phoenix:
    artifacts:
      add: {paths: [add.sh], check: sh tests/test_add.sh}
      table: {paths: [table.txt], check: grep -qx 5 table.txt, regenerate: sh add.sh 2 3 > table.txt}
      tuning: {paths: [tuning.txt], check: grep -qx 0.37 tuning.txt}
evolve:
  tasks: tasks.jsonl
  objective: cost
  trials: 6
  confirm: 6
  max_pass_drop: 0.7
  max_cost: 10000
  blocks: []
  settings:
    vars.fast: [0, 1]
limits: {cost: 100}
