"""Integer arithmetic that the planners share."""


def ceil_div(count: int, step: int) -> int:
    return (count + step - 1) // step


def round_up(count: int, step: int) -> int:
    return ceil_div(count, step) * step


def share_start(units: int, shares: int, index: int) -> int:
    """The first unit of share `index`, when no two shares differ by more than one unit."""
    return index * (units // shares) + min(index, units % shares)
