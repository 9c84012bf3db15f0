# The harness that studies are recorded under. Its signal is the record, its artifact a challenger, and its G2 the
# confirmation, which the study carries out itself.
name: outer-loop
agent: {kind: command, run: pipe evolve}
workspace: {from: none}
stages:
  question: {prompt: "{{ signal }}", attempts: 1}
  answer: {attempts: 1}
