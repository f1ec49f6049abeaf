"""The error for a config that cannot be read."""


class ConfigError(ValueError):
    """Bytes or text that do not hold a config."""
