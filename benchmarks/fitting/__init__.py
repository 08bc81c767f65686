"""`fit` on plants whose truth is known, and on the cascaded tanks."""
