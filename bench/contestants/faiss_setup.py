"""What the Faiss contestants share."""

import ctypes
import platform
import sys
from pathlib import Path

import faiss
from serve import job, read_rows

OPENBLAS_WITH_OPENMP = 2


def describe_build(index_name):
    """Refuses a build that is slower than Faiss can be, since that would flatter us."""
    options = faiss.get_compile_options().split()
    if platform.machine() in ("x86_64", "AMD64") and "AVX2" not in options:
        sys.exit("Faiss did not load its AVX2 build.")
    library = next(Path(sys.prefix).glob("lib/libopenblas.*"), None) or "openblas"
    blas = ctypes.CDLL(str(library))
    if blas.openblas_get_parallel() != OPENBLAS_WITH_OPENMP:
        sys.exit("Faiss did not load the OpenMP build of OpenBLAS.")
    blas.openblas_get_corename.restype = ctypes.c_char_p
    return (
        f"Faiss {faiss.__version__} ({' '.join(options)}): {index_name}, with OpenBLAS's "
        f"{blas.openblas_get_corename().decode()} kernels on {blas.openblas_get_num_threads()} "
        "OpenMP threads. Faiss shares out queries, not rows, so one query uses one thread."
    )


def load():
    """Gives the base, the queries and an empty flat index for the job's metric."""
    faiss.omp_set_num_threads(job["threads"])
    base, queries = read_rows("base"), read_rows("queries")
    if job["metric"] == "cosine":
        # Faiss's way to cosine. It is done here, outside the timed calls.
        faiss.normalize_L2(base)
        faiss.normalize_L2(queries)
    kind = faiss.IndexFlatL2 if job["metric"] == "sqeuclidean" else faiss.IndexFlatIP
    return base, queries, kind(job["dimension"])
