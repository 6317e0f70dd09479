"""`packline view`: a local web page of all an output's records."""
