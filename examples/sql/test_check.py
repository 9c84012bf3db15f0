"""Tests of the gate: python3 -B -m unittest discover examples/sql"""

import json
import unittest

import check

PARIS = "How many customers live in Paris?"
IN_PARIS = "SELECT COUNT(*) FROM customers WHERE city = 'Paris'"


class Gate(unittest.TestCase):
    def rejects(self, question, reply, cause):
        with self.assertRaisesRegex(check.Rejected, cause):
            check.judge(question, reply)

    def test_every_task_has_a_reference_that_no_constant_and_no_other_reference_matches(self):
        tasks = [json.loads(line) for line in check.read(check.HERE / "tasks.jsonl").splitlines()]
        self.assertGreaterEqual(len({task["group"] for task in tasks}), 30)
        shops, seen = list(check.shops()), set()
        for task in tasks:
            query = check.reference(task["signal"])
            results = tuple(tuple(sorted(check.run(shop, query))) for shop in shops)
            self.assertTrue(results[0], task["id"])
            self.assertGreater(len(set(results)), 1, task["id"])
            self.assertNotIn(results, seen, task["id"])
            seen.add(results)

    def test_a_right_query_passes_however_it_is_written(self):
        for reply in (
            IN_PARIS,
            f"Try:\n```sql\n{IN_PARIS};\n```\nDone.",
            "select sum(city = 'Paris') from customers; x",
        ):
            self.assertEqual(check.judge("  how many customers LIVE in paris\n", reply), [(5,)])
        swapped = "SELECT COUNT(*), city FROM customers GROUP BY city ORDER BY 1"
        self.assertIn((5, "Paris"), check.judge("For each city, give it and its number of customers.", swapped))

    def test_a_query_that_is_right_by_luck_fails(self):
        self.rejects(PARIS, "SELECT 5", "wrong values")
        self.rejects("Where does Alice live?", "SELECT city FROM customers WHERE id = 1", "too few rows")

    def test_order_counts_where_the_question_asks_for_it(self):
        question = "List the names of all customers in alphabetical order."
        self.rejects(question, "SELECT name FROM customers", "wrong order")

    def test_a_query_can_only_read_and_not_for_long(self):
        for reply in ("DELETE FROM customers", "ATTACH ':memory:' AS other", "PRAGMA user_version = 1"):
            self.rejects(PARIS, reply, "not authorized")
        self.rejects(PARIS, "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT MAX(i) FROM n", "long")

    def test_no_query_and_no_reference_never_pass(self):
        self.rejects(PARIS, "", "too few rows")
        self.rejects("How many customers live in Rome?", IN_PARIS, "no reference query")
