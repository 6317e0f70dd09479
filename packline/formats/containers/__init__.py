"""Containers that hold bytes safely: LMDB, TFRecord shards, plain files."""
