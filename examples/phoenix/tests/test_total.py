from shop import total

assert total(3, 4) == 12, f"3 times 4 came to {total(3, 4)}"
