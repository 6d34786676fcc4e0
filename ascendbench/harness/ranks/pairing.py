"""Which pairs of ranks to try, and when."""

_MOST_ROUNDS = 15
_MOST_TURNS = 8


def rounds_of_pairs(world: int) -> list[list[list[list[int]]]]:
    """Plans the pairs as rounds, each of turns, each of pairs. No rank is in a round twice.

    Up to 16 ranks that is every pair, one at a time. Beyond that each rank meets 15 others, and pairs share turns.
    """
    # The circle method of round-robin tournaments: the ranks stand in a circle of odd size, and those at the same
    # distance from a centre are paired. With an even number of ranks, the last stands outside and meets the centre.
    circle = world - 1 + world % 2
    rounds = []
    for centre in sorted({step * circle // min(circle, _MOST_ROUNDS) for step in range(min(circle, _MOST_ROUNDS))}):
        pairs = [sorted([(centre + away) % circle, (centre - away) % circle]) for away in range(1, circle // 2 + 1)]
        pairs += [[centre, circle]] if circle < world else []
        rounds.append([pairs[turn::_MOST_TURNS] for turn in range(min(len(pairs), _MOST_TURNS))])
    return rounds
