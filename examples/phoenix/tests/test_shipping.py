from shop import SHIPPING

assert SHIPPING == 7, f"the fee is 7, not {SHIPPING}"
