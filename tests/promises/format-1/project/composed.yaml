# A preset's stream, a question stage, a judge, a sub-pipe and candidates.
agent: {kind: claude, program: ./stream.sh}
stages:
  question: {}
blocks:
  gates:
    g2:
      - run: sh tests/test_add.sh
      - judge: It adds.
        agent: {kind: command, run: echo PASS}
  composition:
    parallel: 2
    pipes:
      plan: {harness: {agent: {kind: command, run: echo Mend the sign.}}}
