# One call makes, and a separate one reviews what passed your gates. Its objections go back to the maker.
name: maker-checker

stages:
  answer:
    attempts: 4

blocks:
  gates: true
  # Not under `gates`, where your own list would replace it.
  constraints:
    criteria:
      - name: checker
        judge: |-
          The work does all that the task asks, and nothing that it does not ask. It is right in the cases that the task
          implies as well as in those that it names. It weakens no check, special-cases no test, and claims nothing in
          its reply that the changes do not bear out. If you fail it, say exactly what to mend.
