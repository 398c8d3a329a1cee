"""The live page, and what programs read over HTTP: metrics, health, messages and pictures."""
