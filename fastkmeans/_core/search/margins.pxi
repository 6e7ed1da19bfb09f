# From a screen's rounded score to certain bounds on the exact distance, and back.
#
# A screen rounds a point x by at most a share of its size, and a centre at distance D is no larger
# than x plus D. So every error is a multiple of the row's size plus a multiple of D.

cdef struct Margins:
    float power  # score = distance ** power
    float relative  # error per unit of distance
    float above, below  # errors per unit of size
    float cancellation  # error in the score per unit of squared size
    bint size_is_squared

cdef extern from * nogil:  # true constants, which the compiler folds
    const float ROUNDING "0x1p-24f"
    const float TINY_SCORE "1e-30f"  # covers all that underflow can lose
    const float HUGE_SCORE "1e37f"  # a larger one may have overflowed
    # Screens clamp coordinates to this. Clamping never lengthens a distance, so lower bounds still hold.
    const float FAR "0x1p40f"


# The margins of one vector of rows.
cdef struct Slack:
    Floats above, below, score


cdef inline Slack slack_for(const Margins* margins, Floats size_word) noexcept nogil:
    cdef Floats size = size_word.sqrt() if margins.size_is_squared else size_word
    cdef Slack slack
    slack.above = size.less(floats(FAR / 4)).select(size * floats(margins.above), floats(INFINITY))
    slack.below = size * floats(margins.below)
    slack.score = floats(TINY_SCORE).add_product(size_word, floats(margins.cancellation))
    return slack


cdef inline Floats raise_to(Floats base, float exponent) noexcept nogil:
    if exponent == 0.5:
        return base.sqrt()
    if exponent == 1:
        return base
    return base * base if exponent == 2 else real_power(base, exponent)


cdef inline Floats upper_bound(const Margins* margins, const Slack* slack, Floats score) noexcept nogil:
    cdef Floats root = raise_to((score + slack.score).max(floats(TINY_SCORE)), 1 / margins.power)
    root = score.less(floats(HUGE_SCORE)).select(root, floats(INFINITY))
    return root.less(floats(FAR / 4)).select(
        slack.above.add_product(root, floats(1 + margins.relative)), floats(INFINITY)
    )


cdef inline Floats lower_bound(const Margins* margins, const Slack* slack, Floats score) noexcept nogil:
    cdef Floats least = (score.min(floats(HUGE_SCORE)) - slack.score).max(floats(0))
    return raise_to(least, 1 / margins.power) * floats(1 - margins.relative) - slack.below


cdef inline Floats highest_score(const Margins* margins, const Slack* slack, Floats distance) noexcept nogil:
    """No centre within `distance` can score more than this."""
    cdef Floats score = raise_to((distance + slack.below) * floats(1 + 2 * margins.relative), margins.power)
    return score.less(floats(HUGE_SCORE)).select(score + slack.score, floats(INFINITY))


cdef inline Floats score_error(const Margins* margins, const Slack* slack, Floats distance) noexcept nogil:
    """No score of a centre within `distance` errs by more. One beyond it scores no less than that allows."""
    cdef Floats error = highest_score(margins, slack, distance + slack.above) - raise_to(distance, margins.power)
    return distance.less(floats(FAR / 8)).select(error, floats(INFINITY))


cdef inline float round_above(double distance) noexcept nogil:
    return <float>(distance * (1 + 4.0 * ROUNDING) + TINY_SCORE) if distance < HUGE_SCORE else INFINITY


cdef inline void round_all_above(Doubles distances, float* out) noexcept nogil:
    cdef Doubles raised = distances * doubles(1 + 4.0 * ROUNDING) + doubles(TINY_SCORE)
    distances.less(doubles(HUGE_SCORE)).select(raised, doubles(INFINITY)).store_as(out)


cdef inline float round_below(double distance) noexcept nogil:
    return <float>(min(distance, <double>HUGE_SCORE) * (1 - 4.0 * ROUNDING) - TINY_SCORE)


cdef inline void round_all_below(Doubles distances, float* out) noexcept nogil:
    (distances.min(doubles(HUGE_SCORE)) * doubles(1 - 4.0 * ROUNDING) - doubles(TINY_SCORE)).store_as(out)
