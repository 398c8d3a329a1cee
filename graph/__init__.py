"""A network as data: operators, shapes, passes, the memory plan and file formats."""
