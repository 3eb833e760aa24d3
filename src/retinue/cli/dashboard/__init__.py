"""`retinue top`."""
