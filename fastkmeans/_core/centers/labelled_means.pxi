# The means of clusters that the caller's labels define.

@cython.final
@cython.internal
cdef class LabelledMeans:
    cdef Mean rule
    cdef const int32_t[::1] labels

    cdef void add_stripe(self, Py_ssize_t stripe, int thread) noexcept nogil:
        cdef int32_t[BATCH_ROWS] listed, nowhere
        cdef Py_ssize_t start, row, count, stop = self.rule.data.stripe_start(stripe + 1)
        memset(nowhere, 0xff, sizeof(nowhere))
        for start from self.rule.data.stripe_start(stripe) <= start < stop by BATCH_ROWS:
            count = 0
            for row in range(min(stop - start, <Py_ssize_t>BATCH_ROWS)):
                listed[count] = row
                count += self.labels[start + row] >= 0
            self.rule.move_rows(RowList(start, &listed[0], count), nowhere, &self.labels[start], thread)


def cluster_means(Dataset data, labels, const double[:, ::1] fallbacks):
    """A centre for each of the `fallbacks`, which stand where there is none. Unusable rows must be labelled -1."""
    cdef LabelledMeans job = LabelledMeans.__new__(LabelledMeans)
    cdef Py_ssize_t cluster, k = fallbacks.shape[0]
    cdef const Py_ssize_t[::1] sizes = np.bincount(labels + 1, minlength=k + 1)[1:]
    cdef Clusters clusters = Clusters(k, NULL, NULL, &sizes[0], NULL, NULL, False)
    means = np.zeros((k, data.width))
    means[:, :data.d] = fallbacks
    cdef double* out = <double*>address_of(means)
    job.rule, job.labels = Mean(data, k), labels
    parallel_for(labelled_means_task, <void*>job, data.stripes, data.threads)
    for cluster in range(k):
        job.rule.place(&clusters, cluster, out + cluster * data.width, 0)
    return means[:, :data.d]


cdef void labelled_means_task(void* job, Py_ssize_t stripe, int thread) noexcept nogil:
    (<LabelledMeans>job).add_stripe(stripe, thread)
