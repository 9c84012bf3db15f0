# Works with nobody watching: knows the project, keeps within bounds, and recalls how it failed before.
name: autonomous

stages:
  answer:
    attempts: 5

blocks:
  context: true
  history: true
  gates: true
  constraints:
    rules:
      - Nobody can answer a question. Where the task is unclear, take the most careful reading and say which.
      - Change only what the task needs. Never weaken, skip or special-case a check.
    forbid: [.github/workflows, .gitlab-ci.yml, .env]
    forbid_patterns:
      - {matches: '^(<{7}|>{7}) ', reason: a merge conflict left in}
      - {matches: '-----BEGIN [A-Z ]*PRIVATE KEY-----', reason: a private key}
  composition:
    parallel: 1   # each further candidate costs a call; `pipe evolve` finds out whether more pay
