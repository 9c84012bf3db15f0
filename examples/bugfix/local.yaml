extends: harness.yaml

agent:
  kind: local
  prefill: "def is_leap(year: int) -> bool:\n    return"
  stop: ["\n\n", "```"]
  max_tokens: 80

# The model has no tools, so its reply is written to the file.
stages:
  answer:
    prompt: "Write the Python function is_leap(year) for the Gregorian calendar. Mind this: {{ question }}"
    output: leap.py
    attempts: 5
