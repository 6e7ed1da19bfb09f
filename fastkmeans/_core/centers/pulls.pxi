# How hard rows pull on a Minkowski centre, which its solver and its forecast share.

# Sums over rows at distance r from a probe, where r is in units of `reach`.
cdef struct Pulls:
    double lowest, highest, reach, weight
    double down, up  # of weight * r ** (p - 1), over the rows below and above
    double down_slope, up_slope  # of weight * r ** (p - 2)
    double cost


cdef struct Probe:
    double at
    double imbalance  # log(down / up) / (p - 1), which rises through 0 at the minimiser
    double log_cost


cdef inline Doubles power_for(FoldName fold, Doubles base, double exponent) noexcept nogil:
    """base ** exponent, or 0 for a base of 0. The exponent is 2 less than the fold's."""
    if fold == REAL_POWERS:
        return real_power[double](base, exponent)
    if fold != HALF_POWERS:
        return whole_power[double](base, <int>exponent)
    if exponent < 0:
        return (doubles(1) / base.sqrt()).keep(doubles(0).less(base))
    return base.sqrt() * whole_power[double](base, <int>exponent) if exponent > 1 else base.sqrt()


cdef inline void add_sums(Pulls* pulls, Pulls more) noexcept nogil:
    pulls.weight += more.weight
    pulls.down += more.down
    pulls.up += more.up
    pulls.down_slope += more.down_slope
    pulls.up_slope += more.up_slope
    pulls.cost += more.cost


cdef inline double newton_run(const Pulls* pulls) noexcept nogil:
    """Newton's step for each unit of imbalance."""
    return -pulls.reach / (pulls.down_slope / pulls.down + pulls.up_slope / pulls.up)
