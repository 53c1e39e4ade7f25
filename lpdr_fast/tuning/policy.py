"""The penalties and limits by which the automatic fit decides, each with its reason.

The evidence is a log marginal likelihood. It is measured in nats, as are losses and penalties.
"""

# -- Admitting terms --

# A term's penalty is the log of the number of terms like it, plus one of these. A shift is the
# commonest difference, and a false curve costs more accuracy than a faint one that is missed.
LINEAR_PENALTY = 0.5
QUADRATIC_PENALTY = 1.0
CURVE_PENALTY = 1.0
PAIR_PENALTY = 1.0
PROJECTION_PENALTY = 2.0
GRID_PENALTY = 1.0
# A change of model must gain this much evidence, so that the search does not chase noise.
LEAST_GAIN = 1.0
# A large model must gain this much more for each edf, since its own noise costs half a nat each.
LEAST_GAIN_PER_EDF = 0.03

# -- The search for terms --

# The search ends after so many rounds, even if each one seems to gain.
MOST_ROUNDS = 15
# A round proposes only so many terms, since it costs the square of their coefficients.
CURVES_PER_ROUND = 8
PAIRS_PER_ROUND = 4
# Rules are grown from so many of the best single cuts.
RULE_SEEDS = 3
# A rule has at most so many cuts. Longer ones are seldom real, and never readable.
MOST_RULE_CUTS = 3
# Screens are rough, so a term is proposed if it comes this near to gaining its penalty. A refused
# term is proposed again once its statistic has risen by as much.
SCREEN_MARGIN = 2.0
# A pair has many coefficients, so it is proposed only above this z-score.
PAIR_Z_SCORE = 1.5
# A quadratic of fewer coefficients is cheap enough to propose in every round.
SMALL_QUADRATIC_SIZE = 16
# A larger quadratic is worth its time only above this z-score.
QUADRATIC_Z_SCORE = 2.5
# Newton's method stops at a predicted decrease of this share of the least gain, which would change
# no choice, or else after so many steps.
NEWTON_TOLERANCE = 0.5
MOST_NEWTON_STEPS = 10

# -- Alternative starts: rules alone, or one projection, in place of many terms that imitate them --

# They are tried once in so many rounds. If they were tried at once, a projection would imitate
# rules. If they were tried only last, pairs would pile up first.
ROUNDS_PER_ALTERNATIVE = 3
# Rules alone get so many rounds in which to catch up with the start.
RULE_ROUNDS = 4
# They must reach this share of the start's gain before the other terms are offered to them.
RULES_GAIN_SHARE = 0.8
# Planes are costly, so they are tried only if the residuals' Hessian has an eigenvalue of this
# share of the greatest that chance gives.
LEAST_HESSIAN_RATIO = 0.95
# Projections race in heats, so that poor ones cost little. A heat keeps so many of them, and gives
# each so many Newton steps.
PROJECTION_HEATS = (4, 1), (2, 1), (1, 3)
# The winner must bring this share of the evidence that it would replace before it is fully fitted.
PROJECTION_GAIN_SHARE = 0.85

# -- Subsamples, in rows of each sample --

# The search runs on ever larger subsamples, so that the strong terms are found on few rows.
FIRST_SUBSAMPLE_ROWS = 4096
SUBSAMPLE_GROWTH = 4
# The last has so many rows, or one row in so many if that is more. Newton steps then use all rows.
LAST_SUBSAMPLE_ROWS = 65_536
MOST_THINNING = 32
# A local fit can take all of so many columns as its axes.
LOW_DIM_COLUMNS = 3
# It then finds the fine detail itself, so the search needs only so many rows.
LOW_DIM_SUBSAMPLE_ROWS = 16_384
# A step with a subsample's Gram matrix leaves this share of its predicted decrease for the next.
SUBSAMPLE_STEP_ERROR = 0.002
# So a few passes over all rows are enough.
MOST_PASSES = 3

# -- The search for grids --

# A grid crosses at most so many columns. With more, no sample fills its cells.
MOST_GRID_COLUMNS = 4
# So many of the best grids are each extended by another column.
BEAM_WIDTH = 4
# The search ends at so many grids, each of which adds to the time of every later step.
MOST_GRIDS = 12
# A grid begins with no effects, so it takes so many Newton steps before it is judged.
GRID_NEWTON_STEPS = 3
# Grids over numbers may lower the mean weight by this much. More would bring an overlap warning.
MOST_OVERLAP_LOSS = 0.1
# This limits a grid's knots times the corners that a row touches, so that a model stays small.
MOST_KNOTS = 131_072
# A grid may have so many more cells than there are rows. Any more would be mostly empty.
SPARE_GRID_CELLS = 64
# To bound its time, the search reads so many rows times columns, but never fewer than so many rows.
SEARCHED_VALUES = 1_000_000
FEWEST_SEARCHED_ROWS = 8192
# Where every set of columns is tried, it reads so many rows times sets.
EXHAUSTIVE_VALUES = 30_000_000
# That needs so many rows to a cell. With fewer, not even a strong pattern would stand out.
EXHAUSTIVE_ROWS_PER_CELL = 16

# -- Bounds on log r0 --

# They lie this share of its range beyond the rows, which covers the corners of a ten-column cube.
BOUND_MARGIN = 0.25
# It may exceed its greatest value at a denominator row by this much. The rows say nothing beyond.
MOST_LOG_EXTRAPOLATION = 1.5
# No bound is wider than this, which keeps r and its square far from overflow.
GREATEST_LOG = 30.0
# A cap may hold this share of the rows, up to so many. Among the bulk, it would put a kink in r.
MOST_CAPPED_SHARE = 0.04
MOST_CAPPED_ROWS = 2000
# A cap is the best of many, so it must lower the loss by this much.
CAP_PENALTY = 3.0

# -- Where a local fit is tried --

# A chosen degree has at most so many monomials, which bounds the cost of each window.
MOST_MONOMIALS = 35
# In more axes than this, no sample fills the windows.
MOST_AXES = 5
# An axis needs more bins than this. A curve has as many waves, so it fits fewer values exactly.
FEWEST_AXIS_BINS = 14
# Under a named start, a column is no axis if it has less than this share of the best one's gain.
LEAST_COLUMN_SHARE = 0.02
# Data must stray from a fit by so many standard deviations before the fit is doubted.
MISFIT_Z_SCORE = 3.5

# -- Cells. The keys are numbers of axes --

# Rows are summed once into about so many fine cells, which take a few megabytes.
FINE_CELLS = {1: 4000, 2: 30_000, 3: 110_000, 4: 110_000, 5: 110_000}
# The tree that merges those has about so many leaves at most, which bounds its time.
MOST_LEAVES = 70_000
# The ladder begins on at most so many merged cells, since a rung costs the square of their number.
LADDER_CELLS = {1: 256, 2: 400, 3: 700, 4: 1000, 5: 1100}
# A window's radius spans at least so many cells, or it would follow single cells.
CELLS_PER_RADIUS = 2.2
# If the cells are too coarse, the ladder is climbed again on so many times more, up to this limit.
CELL_REFINEMENT = 3
MOST_LADDER_CELLS = 4000
# Cells are refined only while they hold so many rows each, on average.
FEWEST_ROWS_PER_CELL = 8
# The model's cells have a side of at most this many radii over rows^0.25, and never more than the
# second share of a radius. Their blur then stays far under the noise.
CELL_SIDE = 1.2
WIDEST_CELL_SIDE = 0.06
# A fit with more edf than this for each cell follows single cells, and on the rows it would be far
# rougher than it scores. From the second figure on, finer cells would change it.
MOST_EDF_PER_CELL = 0.5
RESOLVED_EDF_PER_CELL = 0.25

# -- The ladder. Windows are measured along standardised axes --

# Degrees go up to this, as far as the cells and the limit on monomials allow.
HIGHEST_DEGREE = 6
# The rows in the widest window weigh nearly alike, so its fit is a global polynomial.
WIDEST_WINDOW = 8.0
# This bounds the ladder where the cells have no width, as in a column of few values.
NARROWEST_WINDOW = 0.004
# Monomials on a larger scale than the data's would lose digits.
WIDEST_MONOMIAL_SCALE = 2.5
# Neighbouring rungs differ in width by this factor. The loss is flat over any less.
RUNG_RATIO = 1.45
# One axis of a window is stretched or shrunk by at most so many rungs.
MOST_STRETCHES = 4
# A window is widened until it holds so many denominator rows, since a few would make r very noisy.
LEAST_WINDOW_ROWS = 15
# Where r changes fast, an adaptive window may shrink by this factor.
MOST_SHRINKING = 4.0
# Those places are picked on the rows that score them, so adaptive windows must lower the loss by
# this much, and by the second figure more for each edf.
ADAPTIVE_PENALTY = 8.0
ADAPTIVE_PENALTY_PER_EDF = 0.1

# -- The rungs' weights. Results change little from half to twice each of these --

# The loss is divided by this. It is noisy, so weights that follow it less closely have less error.
TEMPERATURE = 2.0
# The prior favours smooth fits. It charges this for each degree, and for each stretch of an axis.
DEGREE_PENALTY = 1.0
# It charges this each time that a window narrows by a factor of e.
NARROWING_PENALTY = 1.35
# A fit with less weight than this in a mean is not worth its time, and is dropped.
NEGLIGIBLE_WEIGHT = 0.1

# -- The local fit's share, against the standalone start --

# A local fit on the standalone start itself is always tried, and is mostly noise, so it pays this.
LOCAL_FIT_PENALTY = 2.0
# A lead in loss of this much, plus the start's edf, gives odds of e to 1 in the mean of the two.
SHARE_TEMPERATURE = 0.5
# The cells hold every row, so a subsample overrules their loss only by so many standard errors.
OVERRULING_Z_SCORE = 2.5

# -- When a low-dimensional fit gives way to the search --

# Each sample must be able to fill a few of the smallest windows.
FEWEST_LOW_DIM_ROWS = 3 * LEAST_WINDOW_ROWS
# Steps are sought with a tree of so many cuts, each of which pays this. Chance gives a cut so much
# about once in a hundred samples.
MOST_TREE_CUTS = 5
TREE_CUT_PENALTY = 8.0
# If this share of the gradient's scatter lies along one direction, a projection may do better.
SINGLE_INDEX_SHARE = 0.85
# That is checked only above so many edf for each column. A smaller model has little to gain.
SINGLE_INDEX_EDF = 6
# Columns nearly agree if a direction has less variance than this, as at a correlation of 0.98.
COLLINEAR_VARIANCE = 0.02
# If no coefficient of a column has a larger z-score, the fit is also tried without that column.
IDLE_Z_SCORE = 2.0

# -- The balance term. Differences of weighted means are in standard deviations --

# This is the customary limit, past which users reject a set of weights.
MOST_IMBALANCE = 0.1
# The term aims at this, which leaves room for the tails, since it sees them clipped.
BALANCE_TOLERANCE = 0.05
# So many of a column's commonest levels are balanced.
BALANCED_LEVELS = 5
# A rare flag differs by chance, so its difference is measured against at least this variance.
LEAST_FLAG_VARIANCE = 0.1
# The term may add this much loss for each edf, which is a fifth of what the fit's own noise costs.
BALANCING_LOSS_PER_EDF = 0.1
# If the mean weight falls farther short of 1, the samples do not overlap and nothing balances them.
MOST_WEIGHT_SHORTFALL = 0.15

# -- The terms that were nearly admitted --

# The intervals allow for what the start left out, by so many of the best curves and pairs.
NEARLY_ADMITTED_CURVES = 6
NEARLY_ADMITTED_PAIRS = 2
# Their prior variance is at least this multiple of a coefficient's noise, or they would vanish.
NEARLY_ADMITTED_VARIANCE = 3.0
# Bends at hard edges get this multiple of that again, since the start's bias is greatest there.
EDGE_BEND_VARIANCE = 3.0

# -- The blend --

# Up to so many rows in both samples, method="auto" solves at every point, which is fast enough.
MOST_EXACT_ROWS = 20_000
# Anchors reach this much past their regions. Those around a point cancel much of their error.
ANCHOR_OVERLAP = 1.35
# The blend is compared with the exact fit at so many rows, and is refined at most so many times.
BLEND_CHECKS = 128
MOST_BLEND_ROUNDS = 6
# It may be off by so many standard errors. From degree 3 on, the check understates those errors.
BLEND_TOLERANCE = 0.2
HIGH_DEGREE_BLEND_TOLERANCE = 0.245
# A round that leaves this share of the blend's error is not worth its anchors.
STALLED_SHARE = 0.8
# A blend that is off by more standard errors than this is given up.
MOST_BLEND_ERROR = 1.0

# -- Under a given bandwidth --

# The rougher fit's window is narrower by this factor, so that its bias is small beside its noise.
ROUGHER_WIDTH = 0.8
# The degree is chosen up to this, on so many rows of each sample, since each row costs a local fit.
HIGHEST_SCORED_DEGREE = 4
SCORED_ROWS = 10_000
