"""`python -m aquaplanet.radiation.fitting`, in a checkout."""

from tools.radiation_fit.commands import main

if __name__ == "__main__":
    main()
