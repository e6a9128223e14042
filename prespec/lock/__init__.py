"""Registration: the lock, what has changed since, and the evidence of who and when."""
