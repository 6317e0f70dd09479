"""The deployments of packline's flows, for `packline serve` and for work pools."""
