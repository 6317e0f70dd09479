"""What an output's records are, without decoding them: as a table, as a fingerprint, and beside another's."""
