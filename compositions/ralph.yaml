# Many short rounds. Each starts with a fresh context, and finds the progress so far on disk.
name: ralph

stages:
  answer:
    attempts: 20
    retry: continue
    prompt: |-
      {{ question }}

      This is round {{ attempt }} of many, and you remember nothing of the others. The files hold the work so far, and
      the state card holds what is done, what is left and what has not worked.

      Take the most important thing that is left, finish it, and check it. Then bring the state card up to date for
      the next round, and stop.

limits:
  run: 4h

blocks:
  context: true
  gates: true
