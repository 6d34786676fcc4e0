"""Which pairs of ranks to try, and when."""

_MOST_ROUNDS = 15
_MOST_TURNS = 8


def rounds_of_pairs(world: int) -> list[list[list[list[int]]]]:
    """Rounds, of turns, of pairs. No rank is in a round twice.

    Up to 16 ranks that is every pair, one at a time. Beyond, each rank meets 15 others, and pairs share turns.
    """
    circle = world - 1 + world % 2
    rounds = []
    for centre in sorted({step * circle // min(circle, _MOST_ROUNDS) for step in range(min(circle, _MOST_ROUNDS))}):
        pairs = [sorted([(centre + away) % circle, (centre - away) % circle]) for away in range(1, circle // 2 + 1)]
        pairs += [[centre, circle]] if circle < world else []
        rounds.append([pairs[turn::_MOST_TURNS] for turn in range(min(len(pairs), _MOST_TURNS))])
    return rounds
