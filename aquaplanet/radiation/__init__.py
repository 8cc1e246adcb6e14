"""The command that fits the radiation scheme, which itself is in cam_mods."""
