"""The `deepstack` output: DeepStack's HTTP detection API."""
