"""A Dask cluster for the tests, which listens on loopback only."""

from contextlib import contextmanager

import pytest


@contextmanager
def local_client(**options):
    """Yield a client of two worker processes."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **options,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client
