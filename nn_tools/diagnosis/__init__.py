"""Why a network is unstable: its linear response before coupling, and the last steps of a run that crashed."""
