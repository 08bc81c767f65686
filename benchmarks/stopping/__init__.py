"""How soon the default search ends, beside the last release."""
