"""zarr, Parquet and model files, written atomically."""
