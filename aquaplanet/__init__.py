"""The builtin host: a superparameterized aquaplanet that reads atm_in and writes CAM history."""
