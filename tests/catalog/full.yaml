version: 1
name: everything
extends: autonomous
vars: {tone: plain, samples: 0}
env: {LOG: debug}
secrets: [SERVICE_KEY]
agent: {kind: command, run: ./work.sh}

workspace:
  from: .
  setup: make deps
  keep: [deps]
  cache: [build]
  protect: ["spec/**"]
  sandbox: auto
  readable: [tests]
  writable: [~/.cache/tool]

stages:
  question: {prompt: "Sharpen this: {{ signal }}", attempts: 2}
  answer: {prompt: "{{ question }}", attempts: 3, retry: restart, output: out.json, allow_empty: no, agent: codex}

limits: {attempt: 5m, gate: 90s, run: 2h, cost: 3, tokens: 500000}

blocks:
  context: {files: [AGENTS.md], skills: [.agents/skills], budget: 4000}
  history: {recall: 2}
  wiki: {recall: 2}
  constraints:
    rules: [Keep it short.]
    forbid: ["vendor/**"]
    forbid_patterns: [FIXME, {matches: eval, paths: [src], reason: unsafe}]
    max_changed_lines: 100
    layers: {top: {paths: [top], uses: [base]}, base: {paths: [base]}}
    criteria: [{score: ./size.sh, better: lower}]
  gates:
    g1: [{matches: '\?'}]
    g2: [{name: tests, run: make test, junit: report.xml, timeout: 1m}]
    g3: [{judge: It names the cause., agent: claude}]
  human: {at: [g1, g2], when: unsure}
  phoenix:
    survives: ["decisions/**"]
    artifacts:
      table: {paths: [table.csv], check: test -s table.csv, regenerate: make table}
  seed: {file: SEED.md, admit: []}
  composition:
    parallel: 2
    pipes:
      first: {harness: part.yaml}
      second: {harness: minimal, needs: [first], signal: "{{ pipes.first.output }}"}
  custom:
    style-notes: {run: ./notes.sh}

evolve:
  tasks: tasks.jsonl
  objective: cost
  failure_penalty: 6
  trials: 100
  confirm: 30
  max_cost: 20
  max_tokens: 9000000
  max_pass_drop: 0.1
  holdout: 0.5
  blocks: [history, wiki]
  unlock: []
  settings:
    stages.answer.attempts: [1, 3]
    vars.samples: [0, 2]
    vars.tone: {values: [plain, warm], when: vars.samples}
  promote: ask
schedules:
  - {do: evolve, every: 14d, between: [3d, 60d]}
  - {do: phoenix, cron: "30 2 * * 0", zone: Europe/Lisbon}
  - {do: run, every: 12h, signal: Tidy the notes, apply: true}
notify: ./page-me.sh
