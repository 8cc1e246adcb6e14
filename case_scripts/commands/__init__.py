"""The commands of `hybridcam`; each module loads only when one of its commands is used."""
