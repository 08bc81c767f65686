"""The fitting engine: the unknowns of any traced plant, from logs of its inputs and readings."""
