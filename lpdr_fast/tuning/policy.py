"""The prices and limits of the search, with their reasons. Evidence and losses are in nats."""

# What a term pays beyond the log of the number of its kind. A shift is the commonest difference,
# and a false curve costs more accuracy than a faint one that is missed.
LINEAR_PRICE = 0.5
QUADRATIC_PRICE = 1.0
CURVE_PRICE = 1.0
PAIR_PRICE = 1.0
PROJECTION_PRICE = 2.0
LEAST_GAIN = 1.0  # that a move must show, so that the search does not chase noise
GAIN_PER_EDF = 0.03  # and more for a large model, whose own noise costs half a nat for each

# A round of the search for terms. Its cost is the square of the coefficients that it weighs.
MOST_ROUNDS = 15
CURVES_PER_ROUND = 8
PAIRS_PER_ROUND = 4
RULE_SEEDS = 3  # single cuts from which rules are grown
RULE_DEPTH = 3  # cuts in a rule: longer ones are seldom real, and never readable
SCREEN_MARGIN = 2.0  # screens are rough: a term is weighed if it comes this near to paying
CLEAR_PRODUCTS = 2.5  # standard deviations, before a wide quadratic is worth its cost
SMALL_TERM = 16  # coefficients; a quadratic under this is weighed in every round
SETTLED = 0.5  # of that least gain: a Newton step that promises less changes no choice
MOST_STEPS = 10

# Rivals: rules alone, or one projection, in place of the many terms that can imitate them.
RIVAL_EVERY = 3  # rounds. At once, a projection imitates rules; only last, pairs pile up first
RULE_ROUNDS = 4
RULE_SHARE = 0.8  # of the start's gain that rules alone must reach, before the rest are offered
CLEAR_BEND = 0.95  # of the greatest bend that chance gives, before planes are tried
RACE = (4, 1), (2, 1), (1, 3)  # starting directions that are kept, and the turns that each gets
RIVAL_SHARE = 0.85  # of the evidence that a projection must match before it is fully fitted

# The search runs on ever larger subsamples, in rows of each sample. Newton steps use all rows.
FIRST_ROWS = 4096
ROW_GROWTH = 4
MOST_ROWS = 65_536
NARROW = 3  # columns, all of which a local fit can take, and so find the detail itself
MOST_NARROW_ROWS = 16_384
SUBSAMPLE_ERROR = 0.002  # the share of a step's promise that a subsample's Gram matrix leaves
MOST_PASSES = 3  # over all rows

# The search of the residuals, over grids of cells.
GRID_PRICE = 1.0  # as for the terms
MOST_CROSSED = 4  # columns in a grid: with more, no sample fills its cells
BEAM = 4  # grids that are extended by another column
MOST_GRIDS = 12
GRID_STEPS = 3  # of Newton's method, before a grid is judged
OVERLAP_FOR_DETAIL = 0.1  # of the mean weight; a greater loss would bring a warning
MOST_NODES = 131_072  # times the corners that a row touches, so that a model stays small
FEW_NODES = 64  # beyond the number of rows; more would be mostly empty
SEARCHED_VALUES = 1_000_000  # rows times columns, past which a subsample is searched
FEWEST_SEARCHED = 8192  # rows
SWEPT_VALUES = 30_000_000  # rows times sets of columns, where every set is tried
SWEPT_PER_CELL = 16  # rows: with fewer, not even a strong pattern would stand out

# Bounds on log r0.
BOUND_MARGIN = 0.25  # of its range over the rows: enough for the corners of a cube of ten columns
PAST_LAST_ROW = 1.5  # above its greatest value at a denominator row
GREATEST_LOG = 30.0
TAIL_SHARE = 0.04  # of the rows that a cap may hold: among the bulk, it would put a kink in r
CAP_PRICE = 3.0

# Where a local fit is tried.
MOST_TERMS = 35  # of a polynomial whose degree is chosen
MOST_AXES = 5  # beyond, no sample fills the windows
FEWEST_VALUES = 14  # a curve has as many waves, so it fits a column of fewer values exactly
MISFIT = 3.5  # standard deviations by which cells must stray from a fit

# Cells, by the number of axes. Rows are summed once into fine ones, and tuning merges those.
FINE_CELLS = {1: 4000, 2: 30_000, 3: 110_000, 4: 110_000, 5: 110_000}  # a few megabytes each
MOST_LEAVES = 70_000
TUNING_CELLS = {1: 256, 2: 400, 3: 700, 4: 1000, 5: 1100}  # a rung costs their square
CELLS_PER_RADIUS = 2.2  # with fewer, the cells are made three times as many
MOST_CELLS = 4000
CELL_SIDE = 1.2  # of a window's radius, over rows^0.25: the blur then stays far under the noise
WIDEST_CELL = 0.06

# The ladder. Windows are measured along standardised axes.
TOP_DEGREE = 6
WIDEST = 8.0  # the rows in such a window weigh nearly alike
NARROWEST = 0.004
WIDEST_SCALE = 2.5  # monomials on a larger scale than the data's would lose digits
STEP = 1.45  # between widths, and between stretches of one axis: the loss is flat over less
MOST_STRETCHES = 4
SHRINKING = 4.0  # of a window, at most, where r changes fast
LEAST_MASS = 15  # rows

# The rungs' weights. Results change little over half to twice each of these.
TEMPERATURE = 2.0  # held-out loss is noisy, so weights that follow it less closely have less error
DEGREE_PRICE = 1.0  # for each degree, and for each stretch
NARROWING_PRICE = 1.35  # for each factor of e
FAINT = 0.1  # the weight below which a member of a mean is dropped

# The local fit against the start alone.
ON_TOP_PRICE = 2.0  # a local fit on the start itself is always tried, and is mostly noise
TIE = 0.5  # added to the start's freedom, it is the lead that gives odds of e to 1 in their mean
OVERRULING = 2.5  # standard errors, by which a subsample of rows must contradict the cells

# What sends a pair from a narrow fit to the search.
MOST_CUTS = 5
CUT_PRICE = 8.0  # chance gives a cut so much about once in a hundred samples
RIDGE_SHARE = 0.85  # of the scatter of log r's gradient, along one direction
RIDGE_EDF = 6  # for each column; a smaller model has little to gain from a direction
CLOSE_COLUMNS = 0.02  # the variance of a direction through them, as at a correlation of 0.98
IDLE_USE = 2.0  # standard errors; a column with no larger coefficient is tried without

# The last tilt. Differences of weighted means are in standard deviations.
IMBALANCE = 0.1  # the customary limit, past which users reject a set of weights
BALANCED = 0.05  # leaves room for the tails, which the tilt sees clipped
BALANCED_LEVELS = 5  # the commonest of a column
RARE_VARIANCE = 0.1
BALANCING_COST = 0.1  # for each degree of freedom: a fifth of what the fit's own noise costs
MOST_MISSING = (
    0.15  # of the mean weight; beyond it the samples do not overlap, and nothing balances
)

# The terms that were nearly admitted, which the intervals allow for.
NEARLY_ADMITTED_CURVES = 6
NEARLY_ADMITTED_PAIRS = 2
NEARLY_ADMITTED_SIZE = 3.0  # their least prior variance, in that of one coefficient's noise
NEARLY_ADMITTED_ENDS = (
    3.0  # times that, for the bends at hard edges, where the start's bias is greatest
)

# The blend.
MOST_EXACT_ROWS = 20_000  # in both samples together, for method="auto"
ANCHOR_OVERLAP = 1.35  # anchors on both sides of a point cancel much of each other's error
BLEND_CHECKS = 128
BLEND_ROUNDS = 6
BLEND_GAP = 0.2, 0.245  # standard errors; from degree 3 on, the check understates those itself
STALLED = 0.8  # of the gap, left by a round that is not worth its anchors
WORST_BLEND_GAP = 1.0  # beyond it the blend is given up

# Under a given bandwidth.
ROUGHER_WIDTH = 0.8  # of the window behind the intervals
SCORED_ROWS = 10_000  # of each sample, on which a degree is chosen
