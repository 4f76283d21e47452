"""DoubleKMeans beside drclust's doublekm, and its memory on a large matrix of genotypes."""

import time

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.measure import peak_megabytes, run_r, seconds, show
from skepi import DoubleKMeans


def genotypes(shape, clusters, shift, seed):
    """Allele counts. A block moves the log odds of its alleles by a normal draw of SD ``shift``."""
    rng = np.random.default_rng(seed)
    rows, columns = (rng.integers(k, size=n) for k, n in zip(clusters, shape, strict=True))
    logits = rng.uniform(-2, 0, shape[1]) + rng.normal(0, shift, clusters)[:, columns]
    frequencies = (1 / (1 + np.exp(-logits))).astype(np.float32)
    some, both = 1 - (1 - frequencies) ** 2, frequencies**2
    X = np.empty(shape, np.int8)
    for i, cluster in enumerate(rows):
        draws = rng.random(shape[1], np.float32)
        np.add(draws < some[cluster], draws < both[cluster], out=X[i], dtype=np.int8)
    return X, rows, columns


def within(X, rows, columns):
    """The sum of squares about the block means, with columns of unit population variance."""
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    U, V = (pd.get_dummies(np.asarray(labels)).to_numpy(float) for labels in (rows, columns))
    return (Z**2).sum() - ((U.T @ Z @ V) ** 2 / np.outer(U.sum(axis=0), V.sum(axis=0))).sum()


def beside_drclust(shape, clusters, shift, seed, repeats):
    """Both run ``repeats`` times with different seeds. Times and sums of squares are medians."""
    X, *planted = genotypes(shape, clusters, shift, seed)
    floats, models = X.astype(float), []

    def fit():
        models.append(DoubleKMeans(*clusters, n_init=20, random_state=len(models)).fit(floats))

    row = {"skepi, s": seconds(fit, repeats)}
    ours = [within(X, model.row_labels_, model.column_labels_) for model in models[1:]]
    row["skepi, between"] = X.size - np.median(ours)
    settings = pd.DataFrame([[*clusters, *shape, repeats]], columns=[*"KQnp", "repeats"])
    cells = pd.DataFrame({"row": [(line + ord("0")).tobytes().decode() for line in X]})
    if peer := run_r("double_k_means_speed.R", ["drclust"], settings=settings, cells=cells):
        theirs = [within(X, run["rows"], run["columns"]) for run in peer["runs"]]
        row["drclust, s"] = np.median([run["seconds"] for run in peer["runs"]])
        row["drclust, between"] = X.size - np.median(theirs)
        row["ratio of times"] = row["drclust, s"] / row["skepi, s"]
        row["within, less drclust's"] = np.median(ours) - np.median(theirs)
    return row | {"planted, between": X.size - within(X, *planted)}


def memory(shape=(5_000, 100_000), clusters=(5, 6), shift=0.1):
    X, start = genotypes(shape, clusters, shift, seed=11)[0], time.process_time()
    peak = peak_megabytes(lambda: DoubleKMeans(*clusters, random_state=0).fit(X))
    row = {"s": time.process_time() - start, "data, MB": X.nbytes / 2**20, "peak beyond, MB": peak}
    show(f"int8, K, Q = {clusters}, shift {shift}, 20 starts", {f"{shape[0]} x {shape[1]}": row})


if __name__ == "__main__":
    with threadpool_limits(1):
        small = {
            f"shift {shift}": beside_drclust((384, 619), (3, 3), shift, seed, 5)
            for seed, shift in enumerate((0.15, 0.25, 0.35), start=11)
        }
        show("384 x 619, K = Q = 3, 20 starts", small)
        large = {"shift 0.1": beside_drclust((2_000, 5_000), (5, 6), 0.1, 11, 1)}
        show("2,000 x 5,000, K = 5, Q = 6, 20 starts", large)
        memory()
