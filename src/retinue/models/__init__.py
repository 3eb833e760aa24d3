"""Model providers: three wire formats behind one protocol, with retries, pacing and prices."""
