# The agent behind your gates, and nothing else: what every other composition has to beat.
name: minimal

blocks:
  gates: true
