name: sql

agent:
  kind: local
  system: You write SQLite queries.
  prefill: SELECT
  stop: [";", "\n\n", "```"]
  max_tokens: 80

workspace:
  from: none

stages:
  answer:
    prompt: |-
      Tables:
      customers(id, name, city, age, tier, email)
      products(id, name, category, price, stock)
      orders(id, customer_id, product_id, quantity, status, year)

      Write one SQL query for: {{ question }}

blocks:
  # Off, with their settings kept: try `--with context,wiki`, or let `pipe evolve` decide.
  context: {enabled: false, files: [NOTES.md]}
  wiki: {enabled: false}
  gates:
    g1:
      - name: has a reference
        run: python3 "$PIPE_HARNESS_DIR/check.py" question
    g2:
      - name: right rows
        run: python3 "$PIPE_HARNESS_DIR/check.py" answer

evolve:
  tasks: tasks.jsonl
  objective: pass
  blocks: [context, wiki]
  settings:
    blocks.wiki.recall: [1, 3]
