"""The rewrite rules of `fold_constants` and `fuse`, one family a file."""
