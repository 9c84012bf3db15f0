def total(price: int, count: int) -> int:
    return price * count


def shipping() -> int:
    return 7
