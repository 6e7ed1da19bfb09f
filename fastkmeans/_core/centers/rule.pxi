# The seam between labels and centres.

# The state of a fit, as a centre rule sees it.
cdef struct Clusters:
    Py_ssize_t k
    const int32_t* labels
    const uint8_t* roles  # only COUNTED rows are members
    const Py_ssize_t* sizes  # members of each cluster
    const uint8_t* changed  # clusters that need a new centre; none of them is empty
    const double* centers  # the current ones, `Dataset.width` apart
    bint single  # whether centres get rounded to float32


cdef class CenterRule:
    """Turns clusters into centres. Its results must not depend on threads or their timing."""

    cdef Dataset data
    cdef Py_ssize_t k

    def __init__(self, Dataset data, Py_ssize_t k):
        self.data, self.k = data, k

    cdef void move_rows(
        self, RowList rows, const int32_t* sources, const int32_t* targets, int thread
    ) noexcept nogil:
        """Hear of `Partition.transfer`, during the labelling pass."""

    def rest(self):
        """Free what is needed only during an update, since none will come for a while."""

    cdef int prepare(self, const Clusters* clusters) except -1:
        """Do any work that comes before the centres are placed."""
        return 0

    cdef bint place(self, const Clusters* clusters, Py_ssize_t cluster, double* center, int thread) noexcept nogil:
        """Overwrite a changed cluster's centre. Return True to be asked again though no member moves."""
        return False
