"""A network as data: operators, shapes, passes, the memory plan and file formats.

Weights stay in their file until a backend packs them, so a model is never in memory twice.
"""
