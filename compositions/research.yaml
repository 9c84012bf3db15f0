# All nine blocks: a Seed, a wiki that grows, two candidates for each answer, and your approval at the end.
name: research

blocks:
  seed: true
  context: true
  history: true
  wiki: true
  phoenix: true
  gates: true
  constraints:
    rules:
      - Give the source of each claim, and cite only what you have opened.
      - Keep what you found apart from what you infer, and say what you could not find out.
  human:
    at: [g2]
  composition:
    parallel: 2
