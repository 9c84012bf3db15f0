name: phoenix

agent:
  kind: local
  system: You write Python.
  prefill: def total
  # The model would go on with more code, until it is cut off in the middle of a line.
  stop: ["\ndef ", "\nshop", "\nprices", "\nprint", "\nif ", "\n#", "```"]
  max_tokens: 40

stages:
  answer:
    output: shop.py

blocks:
  seed: {file: SEED.md}
  phoenix:
    survives: [README.md]
    artifacts:
      total:
        paths: [shop.py]
        check: python3 -B -m tests.test_total
      shipping:
        paths: [shop.py]
        check: python3 -B -m tests.test_shipping
      prices:
        paths: [prices.txt]
        check: diff tests/prices.txt prices.txt
        regenerate: python3 -Bc 'import shop; [print(n, shop.total(3, n)) for n in (1, 2, 10)]' > prices.txt
