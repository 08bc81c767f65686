"""Laws that are designed on the linearised plant: state feedback, with or without an observer."""
