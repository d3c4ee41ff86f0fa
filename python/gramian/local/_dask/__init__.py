"""Local models on Dask arrays. Nothing imports this package until such an array arrives."""
