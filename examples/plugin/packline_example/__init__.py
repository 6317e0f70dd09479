"""An example of a package that adds a layout and a format to packline."""
