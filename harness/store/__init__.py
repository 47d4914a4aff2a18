"""The results folder: Parquet tables and content-addressed artifacts."""
