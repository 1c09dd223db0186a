"""Thresholds that choose between routes to the same minimum. They affect speed and memory, never a verdict.

Each names the job in `benchmarks/` that it was set on.
"""

from downslope.costs import Loss
from downslope.rows import Rows

# Samples (linear: least squares, logistic, softmax; middle)
SAMPLED_FROM = 2e7  # multiplications to measure the curvature on all rows
MOST_SAMPLED_VALUES = 6_000_000
PROBE_ROWS = 2_000  # for rough guesses
PROBE_VALUES = 40_000  # a table with no more is its own probe, and least squares needs no more
FEWEST_PROBED = 256  # rows, for least squares
FEWEST_OF_A_CLASS = 10  # in a sample; fewer would send its solution far astray

# Small jobs (middle)
POLISHED_UP_TO = 3_000_000  # values times outputs; up to here a fit goes on to full precision
POLISHED_PASSES = 7  # on a cluster or a GPU, where even a pass over few rows has its price
FEW_VALUES = 5_000  # so few that the polish goes on until rounding hides the step
MOST_COPIED_COLUMNS = 40  # NumPy is slow along short rows, so a small job with no more is laid out by columns
FINISHED_UNSEEN_UP_TO = 200_000  # values; a run that is cut short is then measured against the true minimum

# The form of the curvature (linear: softmax, sparse logistic, lasso)
MOST_IN_MATRIX = 2_500  # columns
MOST_COUPLED_IN_MATRIX = 1_200  # softmax's parameters, whose matrix costs more to measure than the passes it saves
MOST_IN_SINGLE_PRECISION = 5_000  # in single precision, for least squares or where columns have no penalty
MOST_IN_STURDY_MATRIX = 5_000  # where nothing quicker has been proven
MOST_SPARSE_COLUMNS = 600  # past these, cheap steps are tried first: on sparse rows under l2, and on any under l1
WORKING_SET_FROM = 300  # columns, under l1
ELIMINATED_FROM = 150  # columns of one category's levels (tables: logistic, many levels)
MOST_CLASSES_IN_A_BLOCK = 20  # each pair of them takes its own sums, so with more L-BFGS is the quicker
MOST_IN_BLOCKS = 25_000_000  # values in the eliminated blocks, with their coupling where outputs share them
MOST_IN_COUPLING = 1_000_000  # eliminated columns times the others; past this their curvature is kept sparse
MOST_WRITTEN_OUT = 100_000  # values; so small a coded X is quicker as a plain matrix (tables: a small frame)
FEWEST_OF_A_LEVEL = 300  # in a sample, whose curvature for fewer would be a poor guide (tables: Poisson)
MOST_WOODBURY_ROWS = 2_000
CHOLESKY_FROM = 400  # columns, whose matrix repays loading SciPy to factor it
SINGLE_PRECISION_FROM = 300  # dense columns, whose Gram matrix is measured in single precision (wide: least squares)
MOST_KERNEL_COLUMNS = 150  # past these, BLAS multiplies faster
SPARSE_FROM_COLUMNS, SPARSE_BELOW_DENSITY = 100, 0.1  # a dense X of mostly zeros is read through a sparse copy

# When to measure the curvature again (middle; cluster)
CHEAP_CURVATURE = 3e6  # multiplications; below this it is measured at every step
MOST_MEASURED_ALONG = 150  # parameters; up to here, their Hessian costs a cluster less than another round trip
PARAMETERS_PER_SLOW_STEP = 40  # a measurement costs a step for every so many; three times as many without kernels

# When a fast route gives up (linear: sparse logistic, median)
MOST_STEPS_ON_A_SAMPLE = 40
MOST_STEPS_PAST_CORNERS = 25  # of Newton's, before the interior point method
QUASI_NEWTON_PATIENCE = 8, 40  # steps to gain a digit in, where a matrix could take over and where none could
STEPS_WORTH_A_PRECONDITIONER = 10
MOST_ACTIVE_SET_ROUNDS = 40

# Working sets (wide: lasso, text)
SWEPT_FROM = 50_000  # rows times columns; fewer don't repay loading a kernel
FEWEST_ENTERING = 200  # columns that a working set adds to those in use
MOST_IN_WORKING_SET = 25_000_000  # values, of which it may hold two copies
MOST_IN_CORNERED_SET = 100_000_000  # values; with corners, the only other route is far slower
MOST_IN_CORNERED_MATRIX = 10_000  # columns of a set, for the interior point method (wide: text SVM)
FEWEST_CONJUGATE_STEPS = 15  # where a matrix costs less than so many, it is used from the start
COLUMNS_SOLVED_PER_SWEEP = 10  # solving for dense columns costs a sweep of coordinate descent for every so many
VALUES_PER_ROUND = 20_000  # that a sweep could have read in the time that Python takes over it

# Corners (linear: median, SVM, sparse SVM)
BAND_REACH = 0.2  # of the smoothing's width
BAND_FROM_MOVE = 3.0  # widths, times the root of the parameters: a longer step is worth another pass first
BAND_FROM_COLUMNS, BAND_FROM_ROWS = 50, 30  # and rows for each column, where there is no sample (wide: SVM)
FEWEST_IN_BAND = 7.5  # rows for each parameter; with fewer, some row outside nearly always crosses over
BAND_TRIES = 3
MOST_IN_BAND = 0.2  # of the rows; a wider band saves too little
MOST_IN_UNSAMPLED_BAND = 0.5  # where the rows are too few for a sample
DUAL_FROM_ROWS = 400  # with fewer, a rows-by-rows matrix is the quicker
DUAL_FROM_COLUMNS = 500  # from here, trying sweeps costs no more than a step or two of Newton's
MOST_DUAL_COPIED = 50_000_000  # values of a dense X that sweeps can't read where it lies
DUAL_PATIENCE = 10  # rounds, in which the gap must fall by a third


def sample_size(rows: Rows, loss: Loss, in_memory: bool, warm: bool = False) -> int | None:
    """Each pass cuts the gap by about parameters / sampled rows. None where a sample would save nothing."""
    parameters = (rows.n_columns + 1) * min(loss.outputs, 3)
    most = int(MOST_SAMPLED_VALUES * rows.n_rows / max(rows.n_values, rows.n_rows))
    size = min(max(600 * parameters, 20_000), most)
    if not in_memory:
        return size
    if warm:  # with a sample, a start that is already at the minimum is proven in one pass
        size = min(max(size, rows.n_rows // 25), most, rows.n_rows // 4)
        return size if size >= max(20 * parameters, 500) else None
    if loss.quadratic and pass_work(rows, loss) <= POLISHED_UP_TO:  # one exact step is the quickest polish
        return None
    size = min(max(size, rows.n_rows // 25), most, rows.n_rows // 8)  # a larger share tightens the proof
    steps = 10 if loss.cornered and loss.kinked else 1  # without a sample's band, each step measures all rows
    saves = steps * (curvature_work(rows, parameters) + 50 * rows.n_rows) > SAMPLED_FROM
    return size if saves and size >= max(20 * parameters, 2_000) else None


def is_written_out(coded: Rows, repays_kernels: bool) -> bool:
    """Whether a coded X is quicker as a plain matrix. To NumPy, a code costs more than a few levels' products."""
    n_cells = coded.n_rows * coded.n_columns
    has_few_levels = coded.n_columns <= MOST_COPIED_COLUMNS and n_cells <= 2 * coded.n_values
    return n_cells <= MOST_WRITTEN_OUT * (20 if has_few_levels and not repays_kernels else 1)


def patience(rows: Rows, parameters: int, compiled: bool) -> int:
    """How many slow steps cost about as much as measuring the curvature again, and factoring it."""
    in_a_row = rows.n_values / rows.n_rows
    work = (in_a_row if rows.sparse else parameters) + parameters**3 / (10 * rows.n_values + 1e6)
    return 1 + int(work / (PARAMETERS_PER_SLOW_STEP * (1 if compiled else 3)))


def products_per_factoring(rows: Rows) -> int:
    """How many products with the curvature take as long as measuring it and factoring it. Times are in nanoseconds."""
    size = rows.n_columns
    measuring = rows.n_values**2 / rows.n_rows + 8 * size**2 if rows.sparse else rows.n_values * size / 50
    return int((measuring + size**3 / 150) / (rows.n_values * (2.5 if rows.sparse else 0.6) + 100_000))


def pass_work(rows: Rows, loss: Loss) -> int:
    """In values read. However few a row has, a loss other than a square costs as much as ten."""
    return max(rows.n_values, 0 if loss.quadratic else 10 * rows.n_rows)


def sparse_from_columns(loss: Loss) -> int:
    """A loss with corners or several outputs may measure its Hessian many times, so a copy repays itself sooner."""
    return MOST_COPIED_COLUMNS if loss.cornered or loss.outputs > 1 else SPARSE_FROM_COLUMNS


def probe_size(rows: Rows, loss: Loss | None = None) -> int:
    is_studied = loss is None or loss.opaque  # a user's loss is studied on these rows
    if not is_studied and rows.n_values + 4 * rows.n_rows <= PROBE_VALUES:  # drawing rows would cost more than it saves
        return rows.n_rows
    in_a_row = max(rows.n_values, 1) / rows.n_rows
    size = min(PROBE_ROWS, max(200 if is_studied else 50, 1_000_000 / in_a_row))
    if loss is not None and loss.quadratic and not rows.sparse:  # it has no separation or kink to look for
        size = min(size, max(FEWEST_PROBED, PROBE_VALUES / in_a_row))
    return int(size)


def curvature_work(rows: Rows, parameters: int) -> float:
    """The multiplications that measuring it takes."""
    return rows.n_rows * (parameters * (rows.n_values + rows.n_rows) / (rows.n_rows * (rows.n_columns + 1))) ** 2
