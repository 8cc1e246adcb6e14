"""The dynamical core: moist hydrostatic primitive equations on the sphere. docs/dynamics.md describes the method."""
