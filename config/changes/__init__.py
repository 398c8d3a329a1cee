"""The settings that were changed on the page. They lie over the user's YAML, which is never rewritten."""
