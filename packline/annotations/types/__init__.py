"""One module for each annotation type. It defines `TYPE`, an instance of `base.AnnotationType`."""
