from shop import shipping

assert shipping() == 7, f"the fee is 7, not {shipping()}"
