"""Anderson's ordered stereotype model."""
